package steady_test

import (
	"context"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

// A modelAnswer is what a modelled host does with one request.
type modelAnswer struct {
	status int // zero is 200
	header http.Header
	after  time.Duration
	err    error
}

// A modelHost is a base transport that asks a function, under a lock, how to answer.
type modelHost struct {
	answer func(req *http.Request, at time.Duration, rng *rand.Rand) modelAnswer

	mu     sync.Mutex
	start  time.Time
	rng    *rand.Rand
	hosts  []string        // of each request
	sentAt []time.Duration // likewise
}

func newModelHost(answer func(*http.Request, time.Duration, *rand.Rand) modelAnswer) *modelHost {
	return &modelHost{answer: answer, start: time.Now(), rng: rand.New(rand.NewPCG(1, 1))}
}

// modelByHost answers by the request's host. Hosts that are not listed answer 200 at once.
func modelByHost(answers map[string]modelAnswer) *modelHost {
	return newModelHost(func(req *http.Request, _ time.Duration, _ *rand.Rand) modelAnswer { return answers[req.URL.Host] })
}

// modelScript answers in order, and repeats the last answer.
func modelScript(answers ...modelAnswer) *modelHost {
	n := -1
	return newModelHost(func(*http.Request, time.Duration, *rand.Rand) modelAnswer {
		n++
		return answers[min(n, len(answers)-1)]
	})
}

func (h *modelHost) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Body != nil {
		defer req.Body.Close()
	}
	h.mu.Lock()
	at := time.Since(h.start)
	h.hosts, h.sentAt = append(h.hosts, req.URL.Host), append(h.sentAt, at)
	a := h.answer(req, at, h.rng)
	h.mu.Unlock()
	if err := take(req.Context(), a.after); err != nil {
		return nil, err
	}
	if a.err != nil {
		return nil, a.err
	}
	return &http.Response{StatusCode: max(a.status, 200), Header: a.header.Clone(), Body: io.NopCloser(strings.NewReader(req.URL.Host)), Request: req}, nil
}

func (h *modelHost) visits() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.hosts)
}

func (h *modelHost) times() []time.Duration {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.sentAt)
}

// spreadAround draws from a log-normal distribution with the given median.
func spreadAround(median time.Duration, sigma float64, rng *rand.Rand) time.Duration {
	return time.Duration(float64(median) * math.Exp(sigma*rng.NormFloat64()))
}

// modelTraffic makes calls to one URL and sums up how they went.
type modelTraffic struct {
	client *http.Client
	url    string
	calls  sync.WaitGroup

	mu           sync.Mutex
	took         []time.Duration
	failed       int
	waited       time.Duration
	waitedInVain time.Duration // by the calls that failed
}

func (m *modelTraffic) burst(calls int) {
	for range calls {
		m.calls.Go(func() {
			r := get(context.Background(), m.client, m.url)
			m.mu.Lock()
			defer m.mu.Unlock()
			m.took = append(m.took, r.took)
			m.waited += r.took
			if r.status != 200 {
				m.failed++
				m.waitedInVain += r.took
			}
		})
	}
}

// offer starts calls at random intervals, and waits for the last of them.
func (m *modelTraffic) offer(perSecond float64, length time.Duration) *modelTraffic {
	gaps := rand.New(rand.NewPCG(2, 2))
	for start := time.Now(); time.Since(start) < length; {
		m.burst(1)
		time.Sleep(time.Duration(gaps.ExpFloat64() / perSecond * float64(time.Second)))
	}
	m.calls.Wait()
	return m
}

func (m *modelTraffic) p99() time.Duration {
	return slices.Sorted(slices.Values(m.took))[len(m.took)*99/100]
}

func newModelTraffic(t *testing.T, base http.RoundTripper, options ...steady.Option) *modelTraffic {
	client, _ := newClient(t, base, options...)
	return &modelTraffic{client: client, url: "http://a.test/"}
}

// checkedBase reaches the server, and fails the test for a response that is left open.
func checkedBase(t *testing.T, server *httptestutil.Server) http.RoundTripper {
	return httptestutil.CheckBodies(t, server.Transport())
}

func withReportOf(t *testing.T) (context.Context, *steady.Report) {
	report := new(steady.Report)
	return steady.PerRequest(t.Context(), steady.RequestOptions{Report: report}), report
}

func reportedOfKind[K ~string](report *steady.Report, kind K) []steady.Event {
	return slices.DeleteFunc(slices.Clone(report.Events), func(e steady.Event) bool { return string(e.Kind) != string(kind) })
}

func singleAttempt(o *steady.Options) { o.Retry.MaxRetries = 0 }

func exactRetriesEachSecond(o *steady.Options) {
	o.Retry.MaxRetries, o.Retry.Delay, o.Retry.Jitter, o.Retry.Backoff = 3, time.Second, 0, steady.BackoffConstant
}

// take sets no timer of zero, which in a bubble can crash the race detector.
func take(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}
