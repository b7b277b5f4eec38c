package steady_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func TestStandardTransportConforms(t *testing.T) {
	everythingOn := func(o *steady.Options) {
		lastGood, err := strategies.NewLastGood(strategies.LastGoodOptions{MaxBytes: 1 << 20, Public: true})
		require.NoError(t, err)
		o.Fallback.LastGood = lastGood
		o.Resume.MaxResumes = 2
		o.Concurrency.QueueSize, o.Concurrency.Adaptive, o.Concurrency.HoldUntilBodyEnds = 10, true, true
		o.Retry.Writes, o.Retry.GenerateIdempotencyKey = steady.WritesIdempotent, true
		o.Hedge.MaxHedges, o.Hedge.Delay = 1, 50*time.Millisecond
		o.Endpoints = strategies.Endpoints{{URL: "http://a.test"}, {URL: "http://b.test"}}
		o.RateLimit.PerSecond, o.RateLimit.Burst, o.RateLimit.FollowHeaders = 1000, 100, true
		o.Breaker.SlowCall = 5 * time.Second
		o.Buffer.MaxBytes = 2 // it holds back a body that might fit, and the kit streams small ones
		o.Prepare = func(attempt *http.Request) error { attempt.Header.Set("Signature", "x"); return nil }
		o.Observers = append(o.Observers, func(context.Context, steady.Event) {})
	}
	for name, options := range map[string][]steady.Option{"defaults": nil, "everything on": {everythingOn}} {
		t.Run(name, func(t *testing.T) {
			httptestutil.TestLayer(t, func(next http.RoundTripper) http.RoundTripper {
				_, transport := newClient(t, next, options...)
				return transport
			})
		})
	}
}

func TestRequestBodyIsClosedWhenNothingIsSent(t *testing.T) {
	for want, arrange := range map[string]func(*stage, *http.Request) *http.Request{
		"circuit open": func(s *stage, req *http.Request) *http.Request {
			s.transport.Breakers().IsolateAll()
			return req
		},
		"context canceled": func(_ *stage, req *http.Request) *http.Request {
			ctx, cancel := context.WithCancel(req.Context())
			cancel()
			return req.WithContext(ctx)
		},
		"RequestOptions.MaxRetries must not be negative": func(_ *stage, req *http.Request) *http.Request {
			return req.WithContext(steady.PerRequest(req.Context(), steady.RequestOptions{MaxRetries: new(-1)}))
		},
		"nil Request.URL": func(_ *stage, req *http.Request) *http.Request { return &http.Request{Body: req.Body} },
		assert.AnError.Error(): func(s *stage, req *http.Request) *http.Request {
			s.use(func(o *steady.Options) { o.Prepare = func(*http.Request) error { return assert.AnError } })
			return req
		},
	} {
		t.Run(want, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				body := newSpiedBody()
				req := arrange(s, newRequest(t.Context(), "POST", s.URL, body))
				_, err := s.transport.RoundTrip(req)
				require.ErrorContains(t, err, want)
				assert.True(t, body.closed.Load())
				assert.Zero(t, s.hits())
			})
		})
	}
}

func TestResponseCarriesTheCallersRequestAfterARetry(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.Script(statusScript(503, 200)...)
		req := newRequest(t.Context(), "QUERY", s.URL, strings.NewReader("query"))
		before := *req
		r := send(s.client, req)
		assert.Equal(t, 200, r.status)
		assert.Same(t, req, r.resp.Request)
		assert.True(t, before.Body == req.Body && before.Context() == req.Context())
	})
}

func TestBaseThatBreaksTheContractIsContained(t *testing.T) {
	body := newSpiedBody()
	for name, c := range map[string]struct {
		resp *http.Response
		err  error
	}{"both": {&http.Response{StatusCode: 200, Body: body}, assert.AnError}, "neither": {}} {
		base := httptestutil.RoundTripFunc(func(*http.Request) (*http.Response, error) { return c.resp, c.err })
		_, transport := newClient(t, base, withoutRetries)
		resp, err := transport.RoundTrip(newRequest(t.Context(), "GET", "http://api.test", nil))
		assert.Nil(t, resp, name)
		require.Error(t, err, name)
	}
	assert.True(t, body.closed.Load())
}

func TestPanicInAUsersFunctionLeaksNothing(t *testing.T) {
	panicOn := func(kind strategies.EventKind) steady.Option {
		return steady.WithObserver(func(_ context.Context, e steady.Event) {
			if e.Kind == kind {
				panic("broken")
			}
		})
	}
	for name, option := range map[string]steady.Option{
		"Base":    steady.WithBase(cannedBase(func(*http.Request) (int, error) { panic("broken") })),
		"Key":     func(o *steady.Options) { o.Key = func(*http.Request) string { panic("broken") } },
		"Prepare": func(o *steady.Options) { o.Prepare = func(*http.Request) error { panic("broken") } },
		"Classifier": func(o *steady.Options) {
			o.Classifier = func(*http.Request, *http.Response, error) classify.Verdict { panic("broken") }
		},
		"DelayFunc":           func(o *steady.Options) { o.Retry.DelayFunc = func(int) time.Duration { panic("broken") } },
		"Observer of a retry": panicOn(strategies.EventRetry),
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.use(option)
				s.Script(httptestutil.Status(503))
				assert.PanicsWithValue(t, "broken", func() { s.get() })
				inFlight, _ := s.transport.InFlight()
				assert.Zero(t, inFlight)
				for _, b := range s.transport.Breakers().List() {
					assert.Zero(t, b.InFlight)
				}
			})
		})
	}
}

func TestTransportServesSuccessiveBubbles(t *testing.T) {
	calls := 0
	client, _ := newClient(t, cannedBase(func(*http.Request) (int, error) {
		calls++
		return []int{200, 503}[calls%2], nil
	}), exactWaits)
	for range 3 {
		synctest.Test(t, func(t *testing.T) {
			r := get(t.Context(), client, "http://api.test")
			assert.Equal(t, 200, r.status)
			assert.Equal(t, time.Second, r.took)
		})
	}
}
