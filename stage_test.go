package steady_test

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

// A stage is a transport, the server that it calls, and what its observer heard.
type stage struct {
	*httptestutil.Server
	t         *testing.T
	client    *http.Client
	transport *steady.Transport

	mu     sync.Mutex
	events []steady.Event
}

// onStage runs a test in virtual time on both protocols. The transport is the
// standard one with exactWaits, until the test calls use or compose.
func onStage(t *testing.T, test func(*testing.T, *stage)) {
	t.Helper()
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) { test(t, newStage(t, server)) })
}

func newStage(t *testing.T, server *httptestutil.Server) *stage {
	s := &stage{Server: server, t: t}
	s.use()
	return s
}

// exactWaits makes it three retries, each after exactly one second.
func exactWaits(o *steady.Options) {
	o.Retry.MaxRetries, o.Retry.Delay, o.Retry.Backoff, o.Retry.Jitter = 3, time.Second, steady.BackoffConstant, 0
}

func withoutRetries(o *steady.Options) { o.Retry.MaxRetries = 0 }

// opensAfter makes it a breaker that n failures in a row open for five seconds.
func opensAfter(n int) steady.Option {
	return func(o *steady.Options) {
		o.Breaker = strategies.Breaker{ConsecutiveFailures: n, BreakDuration: 5 * time.Second, MaxBreakDuration: 5 * time.Second}
	}
}

// use replaces the transport with a new standard one.
func (s *stage) use(options ...steady.Option) { s.build(steady.StandardLayers, options) }

// compose replaces the transport with one made of the given layers.
func (s *stage) compose(layers ...steady.Layer) {
	s.build(func(*steady.Options) []steady.Layer { return layers }, nil)
}

func (s *stage) build(layers func(*steady.Options) []steady.Layer, options []steady.Option) {
	s.t.Helper()
	observe := func(_ context.Context, e steady.Event) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.events = append(s.events, e)
	}
	wiring := []steady.Option{steady.WithBase(httptestutil.CheckBodies(s.t, s.Transport())), steady.WithObserver(observe), exactWaits}
	transport, err := steady.Compose(layers, append(wiring, options...)...)
	if err != nil {
		s.t.Fatal(err)
	}
	s.transport, s.client = transport, &http.Client{Transport: transport}
}

func (s *stage) get() reply { return get(s.t.Context(), s.client, s.URL) }

func (s *stage) do(method string, body io.Reader) reply {
	return send(s.client, newRequest(s.t.Context(), method, s.URL, body))
}

// within makes a call whose caller has a deadline.
func (s *stage) within(d time.Duration) reply {
	ctx, cancel := context.WithTimeout(s.t.Context(), d)
	defer cancel()
	return get(ctx, s.client, s.URL)
}

// cancelledAfter makes a call that its caller cancels.
func (s *stage) cancelledAfter(d time.Duration) reply {
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	defer time.AfterFunc(d, cancel).Stop()
	return get(ctx, s.client, s.URL)
}

// start begins a call and returns once it is blocked or over.
func (s *stage) start(ctx context.Context, url string) <-chan reply {
	done, client := make(chan reply, 1), s.client
	go func() { done <- get(ctx, client, url) }()
	synctest.Wait()
	return done
}

func (s *stage) hits() int { return len(s.Requests()) }

// gaps returns the time from each request's arrival to the next one's.
func (s *stage) gaps() (gaps []time.Duration) {
	requests := s.Requests()
	for i := 1; i < len(requests); i++ {
		gaps = append(gaps, requests[i].Time.Sub(requests[i-1].Time))
	}
	return gaps
}

func (s *stage) heard(kinds ...strategies.EventKind) []steady.Event {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.events), func(e steady.Event) bool {
		return len(kinds) > 0 && !slices.Contains(kinds, e.Kind)
	})
}

func (s *stage) reasons(kind strategies.EventKind) (reasons []strategies.Reason) {
	for _, e := range s.heard(kind) {
		reasons = append(reasons, e.Reason)
	}
	return reasons
}

// breaker returns the transport's only breaker.
func (s *stage) breaker() strategies.BreakerStatus {
	s.t.Helper()
	list := s.transport.Breakers().List()
	if len(list) != 1 {
		s.t.Fatalf("there are %d breakers", len(list))
	}
	return list[0]
}

func statusScript(codes ...int) (steps []http.Handler) {
	for _, code := range codes {
		steps = append(steps, httptestutil.Status(code))
	}
	return steps
}

func okAfter(d time.Duration) http.Handler { return httptestutil.Delay(d, httptestutil.Status(200)) }

// dripStep answers with n bytes, one after each pause.
func dripStep(n int, pause time.Duration, contentType string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", contentType)
		for range n {
			w.(http.Flusher).Flush()
			select {
			case <-time.After(pause):
				_, _ = io.WriteString(w, "x")
			case <-r.Context().Done():
				return
			}
		}
	})
}

// cannedBase answers every request by itself, with the status or error that answer gives.
func cannedBase(answer func(*http.Request) (int, error)) http.RoundTripper {
	return httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		if req.Body != nil {
			req.Body.Close()
		}
		status, err := answer(req)
		if err != nil {
			return nil, err
		}
		return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("canned"))}, nil
	})
}

// A spiedBody is a request body that cannot be replayed, and knows whether it was closed.
type spiedBody struct {
	io.Reader
	closed atomic.Bool
}

func newSpiedBody() *spiedBody { return &spiedBody{Reader: strings.NewReader("payload")} }

func (b *spiedBody) Close() error {
	b.closed.Store(true)
	return nil
}
