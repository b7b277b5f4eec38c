package integration_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

const (
	// brief is a timeout that a test means to run out.
	brief = 150 * time.Millisecond
	// ample is a timeout that a healthy exchange must meet, even on a busy machine,
	// and that the test then outlasts.
	ample = 2 * time.Second
	// patience bounds a wait for something that is bound to happen.
	patience = 20 * time.Second
)

// A probe is a standard transport with short waits, that records its events.
type probe struct {
	*steady.Transport
	client *http.Client

	mu     sync.Mutex
	events []steady.Event
}

func newProbe(t *testing.T, options ...steady.Option) *probe {
	t.Helper()
	p := new(probe)
	record := steady.WithObserver(func(_ context.Context, e steady.Event) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.events = append(p.events, e)
	})
	quick := func(o *steady.Options) { o.Retry.Delay, o.Retry.MaxRetries = 5*time.Millisecond, 3 }
	transport, err := steady.NewStandardTransport(append([]steady.Option{record, quick}, options...)...)
	require.NoError(t, err)
	p.Transport, p.client = transport, &http.Client{Transport: transport}
	t.Cleanup(func() {
		transport.CloseIdleConnections()
		eventually(t, "every permit is returned", func() bool {
			inFlight, queued := transport.InFlight()
			return inFlight+queued == 0
		})
	})
	return p
}

func (p *probe) seen(kind strategies.EventKind) (events []steady.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.events {
		if e.Kind == kind {
			events = append(events, e)
		}
	}
	return events
}

func (p *probe) attempts() int { return len(p.seen(strategies.EventAttempt)) }

func (p *probe) reasons(kind strategies.EventKind) (reasons []strategies.Reason) {
	for _, e := range p.seen(kind) {
		reasons = append(reasons, e.Reason)
	}
	return reasons
}

// failures counts the attempts that the breakers hold against their hosts.
func (p *probe) failures() (n int) {
	for _, breaker := range p.Breakers().List() {
		n += breaker.Failures
	}
	return n
}

// A reply is a response with as much of its body as could be read.
type reply struct {
	*http.Response
	body []byte
}

func fetch(client *http.Client, req *http.Request) (reply, error) {
	resp, err := client.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return reply{resp, body}, err
}

func mustFetch(t *testing.T, client *http.Client, req *http.Request) reply {
	t.Helper()
	got, err := fetch(client, req)
	require.NoError(t, err)
	return got
}

// testContext ends a call that would otherwise hang.
func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	t.Cleanup(cancel)
	return ctx
}

func request(t *testing.T, method, url string, body io.Reader) *http.Request {
	t.Helper()
	req, err := http.NewRequestWithContext(testContext(t), method, url, body)
	require.NoError(t, err)
	return req
}

func get(t *testing.T, url string) *http.Request { return request(t, http.MethodGet, url, nil) }

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, patience, 5*time.Millisecond, what)
}

func serve(t *testing.T, config httptestutil.Config, script ...http.Handler) *httptestutil.Server {
	server := httptestutil.NewServer(config, script...)
	t.Cleanup(server.Close)
	return server
}

func listen(t *testing.T, handler http.Handler) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func baseOf(server *httptestutil.Server) *http.Transport {
	base := steady.DefaultBase()
	server.Connect(base)
	return base
}

// reaching points the default base at a scripted server, and checks that every body gets closed.
func reaching(t *testing.T, server *httptestutil.Server) steady.Option {
	return steady.WithBase(httptestutil.CheckBodies(t, baseOf(server)))
}

var (
	http1 = httptestutil.Config{}
	http2 = httptestutil.Config{HTTP2: true, TLS: true}
)

func onBothProtocols(t *testing.T, test func(*testing.T, httptestutil.Config)) {
	t.Parallel()
	for _, config := range []httptestutil.Config{http1, http2} {
		t.Run(config.String(), func(t *testing.T) {
			t.Parallel()
			test(t, config)
		})
	}
}

func noRetries(o *steady.Options) { o.Retry.MaxRetries = 0 }

func idempotentWrites(o *steady.Options) { o.Retry.Writes = steady.WritesIdempotent }

func openingAfter(failures int) steady.Option {
	return func(o *steady.Options) {
		o.Breaker.ConsecutiveFailures, o.Breaker.BreakDuration = failures, time.Hour
	}
}

// ampleTimeouts sets the timeouts that a stream or an upgraded connection must outlive.
func ampleTimeouts(o *steady.Options) {
	o.TotalTimeout, o.AttemptTimeout, o.BodyIdleTimeout = ample, ample, ample
}

func outlastTimeouts() { time.Sleep(ample + brief) }

// bodyLayers turns on the layers that handle a response body or race requests.
func bodyLayers(o *steady.Options) {
	o.Buffer.MaxBytes, o.Resume.MaxResumes = 1<<20, 3
	o.Hedge.MaxHedges, o.Hedge.Delay = 1, patience
	o.Concurrency.HoldUntilBodyEnds = true
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // never fails
	return data
}

// digest keeps large bodies out of failure messages.
func digest(data []byte) string {
	return fmt.Sprintf("%d bytes, SHA-256 %x", len(data), sha256.Sum256(data))
}

// answerDigest answers with the digest of the request's body.
var answerDigest = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a short read shows in the digest
	fmt.Fprint(w, digest(body))
})

// refuseUnread answers 503 while the upload is still under way.
var refuseUnread = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Connection", "close")
	w.WriteHeader(http.StatusServiceUnavailable)
})

func unavailable() http.Handler { return httptestutil.Status(http.StatusServiceUnavailable) }
