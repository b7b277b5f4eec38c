package bench

import (
	"context"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

type socketCase struct {
	major   int // of the protocol
	size    int
	callers int
}

func (c socketCase) String() string {
	protocol := map[int]string{1: "HTTP/1.1", 2: "HTTP/2"}[c.major]
	size := map[int]string{1e3: "1 KB", 1e7: "10 MB"}[c.size]
	return fmt.Sprintf("%s, %s, %d at once", protocol, size, c.callers)
}

// A heavy case takes seconds for one call from each caller.
func (c socketCase) heavy() bool { return c.size*c.callers > 1e9 }

// Without TLS the base is at its cheapest, so a wrapper's share is at its largest.
func (c socketCase) protocols() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP1(c.major == 1)
	protocols.SetUnencryptedHTTP2(c.major == 2)
	return &protocols
}

func (c socketCase) serve(t *testing.T) (url string) {
	bodies := map[string][]byte{"/": make([]byte, c.size), "/small": smallBody}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body := bodies[req.URL.Path]
		w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		_, _ = w.Write(body) // the client reports a short body
	}))
	server.Config.Protocols = c.protocols()
	server.Start()
	t.Cleanup(server.Close)
	return server.URL
}

type dialCount struct{ dials, calls atomic.Int64 }

func (c *dialCount) share() float64 { return float64(c.dials.Load()) / float64(c.calls.Load()) }

// A sharedBase is one default base for all clients, since two connections can
// differ in speed by more than two clients do. A dial counts against the latest caller.
type sharedBase struct {
	transport *http.Transport
	latest    atomic.Pointer[dialCount]
}

func (c socketCase) warmBase(t *testing.T, url string) *sharedBase {
	b := &sharedBase{transport: steady.DefaultBase()}
	t.Cleanup(b.transport.CloseIdleConnections)
	b.transport.Protocols = c.protocols()
	dial := b.transport.DialContext
	b.transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if count := b.latest.Load(); count != nil {
			count.dials.Add(1)
		}
		return dial(ctx, network, address)
	}
	// A connection is busy until its body is read, so this opens one for each caller.
	var unread []*http.Response
	for range c.callers {
		unread = append(unread, must(b.transport.RoundTrip(get(t.Context(), url+"/small"))))
	}
	for _, resp := range unread {
		require.NoError(t, consume(resp, nil))
	}
	if !c.heavy() {
		callers(t, c.callers, b.transport, url).calibrate(t)
	}
	return b
}

func (b *sharedBase) client(wrap wrapper, count *dialCount) httptestutil.RoundTripFunc {
	transport := wrap(b.transport)
	return func(req *http.Request) (*http.Response, error) {
		b.latest.Store(count)
		count.calls.Add(1)
		return transport.RoundTrip(req)
	}
}

// measure returns the bare base's calls a second, each wrapper's share of that,
// and the dials of the bare base and then of each wrapper.
func (c socketCase) measure(t *testing.T, wrappers ...wrapper) (perSecond float64, shares []float64, counts []*dialCount) {
	url := c.serve(t)
	base := c.warmBase(t, url)
	var workloads []workload
	for _, wrap := range append([]wrapper{bare}, wrappers...) {
		count := new(dialCount)
		w := callers(t, c.callers, base.client(wrap, count), url)
		workloads, counts = append(workloads, w), append(counts, count)
	}
	rounds := race(t, max(10*time.Second, time.Duration(15*len(workloads))*workloads[0].turn()), workloads...)
	for _, wrapped := range rounds[1:] {
		shares = append(shares, median(rounds[0], wrapped, func(bare, wrapped cost) float64 { return bare.ns / wrapped.ns }))
	}
	perSecond = median(rounds[0], rounds[0], func(bare, _ cost) float64 { return 1e9 / bare.ns })
	return perSecond, shares, counts
}

// contextAlone is the least that any timeout needs: a context to cancel, with no timer.
func contextAlone(base http.RoundTripper) http.RoundTripper {
	return httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		ctx, cancel := context.WithCancel(req.Context())
		resp, err := base.RoundTrip(req.WithContext(ctx))
		if err != nil {
			cancel()
			return nil, err
		}
		resp.Body = cancellingBody{resp.Body, cancel}
		return resp, nil
	})
}

type cancellingBody struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (b cancellingBody) Close() error {
	defer b.cancel()
	return b.ReadCloser.Close()
}

func reportSockets(t *testing.T, s *section) {
	table := s.table("Throughput, as a share of the bare base transport's", "Case", "Bare, calls/s", bySteady, "Bare again", "A context alone", byFailsafe, byRetryable, "Calls that dialled: steady / bare")
	leastShare, mostDialled := math.Inf(1), 0.0
	for _, c := range []socketCase{
		{1, 1e3, 1}, {1, 1e3, 256}, {1, 1e7, 1}, {1, 1e7, 256},
		{2, 1e3, 1}, {2, 1e3, 256}, {2, 1e7, 1}, {2, 1e7, 256},
	} {
		wrappers := []wrapper{standard(), bare, contextAlone, tuned.wrap, retryable(time.Second)}
		if c.heavy() {
			if *brief {
				continue
			}
			wrappers = wrappers[:1]
		}
		t.Run(c.String(), func(t *testing.T) {
			perSecond, shares, counts := c.measure(t, wrappers...)
			cells := []string{whole(perSecond), "", "", "", "", "", fmt.Sprintf("%.2f%% / %.2f%%", 100*counts[1].share(), 100*counts[0].share())}
			for i, share := range shares {
				cells[1+i] = percent(share)
			}
			table.add(c.String(), cells...)
			leastShare, mostDialled = min(leastShare, shares[0]), max(mostDialled, counts[1].share())
		})
	}
	s.target("95% of the bare throughput in every case", leastShare >= 0.95, "%s at least", percent(leastShare))
	s.target("Under 1% of calls dial after warm-up", mostDialled < 0.01, "%.2f%% at most", 100*mostDialled)
}
