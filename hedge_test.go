package steady_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func hedgeEachSecond(hedges int) steady.Option {
	return func(o *steady.Options) {
		o.Hedge.MaxHedges, o.Hedge.Delay, o.Retry.MaxRetries = hedges, time.Second, 0
	}
}

func TestHedgeWinnerStaysReadableAndLoserIsCancelled(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		cancelled := make(chan struct{})
		server.Script(
			http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done(); close(cancelled) }),
			http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(w, "first ")
				w.(http.Flusher).Flush()
				<-cancelled
				time.Sleep(time.Second)
				fmt.Fprint(w, "second")
			}))
		client, transport := newClient(t, checkedBase(t, server), hedgeEachSecond(1), func(o *steady.Options) { o.Breaker.ConsecutiveFailures = 1 })
		ctx, report := withReportOf(t)

		r := get(ctx, client, server.URL)
		require.NoError(t, r.err)
		assert.Equal(t, "first second", r.body)
		assert.Equal(t, 2*time.Second, r.took)
		assert.NoError(t, r.resp.Request.Context().Err())
		assert.Equal(t, 2, report.Attempts)
		require.Len(t, reportedOfKind(report, strategies.EventHedge), 1)
		assert.Equal(t, time.Second, reportedOfKind(report, strategies.EventHedge)[0].Duration)
		breaker := transport.Breakers().List()[0]
		assert.Equal(t, []int{1, 0, 0}, []int{breaker.Attempts, breaker.Failures, breaker.InFlight})
	})
}

func TestHedgeOutcomes(t *testing.T) {
	const s = time.Second
	slowly := func(d time.Duration, status int) http.Handler {
		return httptestutil.Delay(d, httptestutil.Status(status))
	}
	for name, c := range map[string]struct {
		script           []http.Handler
		option           steady.Option
		status, requests int
		took             time.Duration
	}{
		"a quick answer needs none":           {[]http.Handler{slowly(s/2, 200)}, nil, 200, 1, s / 2},
		"the first can still win":             {[]http.Handler{slowly(5*s, 201), httptestutil.Hang()}, nil, 201, 3, 5 * s},
		"a 404 wins":                          {[]http.Handler{httptestutil.Hang(), slowly(0, 404)}, nil, 404, 2, s},
		"a failure starts the next at once":   {[]http.Handler{slowly(0, 503), slowly(0, 200)}, nil, 200, 2, 0},
		"a failed hedge leaves the first":     {[]http.Handler{slowly(5*s, 200), slowly(0, 503)}, nil, 200, 3, 5 * s},
		"the last failure is returned":        {[]http.Handler{slowly(0, 500), slowly(0, 502), slowly(0, 503)}, nil, 503, 3, 0},
		"a response beats a timeout":          {[]http.Handler{slowly(0, 502), httptestutil.Hang()}, nil, 502, 3, 11 * s},
		"Retry-After stops them":              {[]http.Handler{slowly(5*s, 200), httptestutil.RetryAfter(503, s)}, nil, 200, 2, 5 * s},
		"Retry-After is left to the retry":    {[]http.Handler{httptestutil.RetryAfter(503, 4*s), slowly(0, 200)}, exactRetriesEachSecond, 200, 2, 4 * s},
		"each retry is hedged":                {[]http.Handler{slowly(0, 503)}, exactRetriesEachSecond, 503, 12, 3 * s},
		"they share the budget of retries":    {[]http.Handler{slowly(0, 503)}, func(o *steady.Options) { exactRetriesEachSecond(o); o.Retry.Budget.Reserve = 3 }, 503, 4, s},
		"a refused hedge leaves the first":    {[]http.Handler{slowly(5*s, 200)}, func(o *steady.Options) { o.RateLimit.PerSecond = 0.01 }, 200, 1, 5 * s},
		"an open breaker leaves the response": {[]http.Handler{slowly(0, 503)}, func(o *steady.Options) { o.Breaker.ConsecutiveFailures = 1 }, 503, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
				server.Script(c.script...)
				options := []steady.Option{hedgeEachSecond(2), func(o *steady.Options) { o.AttemptTimeout = 10 * s }}
				if c.option != nil {
					options = append(options, c.option)
				}
				client, _ := newClient(t, checkedBase(t, server), options...)
				r := get(t.Context(), client, server.URL)
				require.NoError(t, r.err)
				assert.Equal(t, c.status, r.status)
				assert.Contains(t, r.body, "status")
				assert.Len(t, server.Requests(), c.requests)
				assert.Equal(t, c.took, r.took)
			})
		})
	}
}

func TestHedgeSendsTwiceOnlyWhatMayBe(t *testing.T) {
	post := func(url string) *http.Request {
		return newRequest(context.Background(), http.MethodPost, url, strings.NewReader("payload"))
	}
	for name, c := range map[string]struct {
		request func(url string) *http.Request
		sent    int
	}{
		"POST":           {post, 1},
		"safe to repeat": {func(url string) *http.Request { return steady.SafeToRepeat(post(url)) }, 2},
		"QUERY":          {func(url string) *http.Request { r := post(url); r.Method = "QUERY"; return r }, 2},
		"unsent only":    {func(url string) *http.Request { return steady.RepeatWrite(post(url), steady.WritesUnsent) }, 1},
		"one-shot body":  {func(url string) *http.Request { r := post(url); r.GetBody = nil; return steady.SafeToRepeat(r) }, 1},
		"idempotency key": {func(url string) *http.Request {
			r := post(url)
			r.Header.Set("Idempotency-Key", "k")
			return steady.RepeatWrite(r, steady.WritesIdempotent)
		}, 1},
		"a GetBody that rewinds one reader": {func(url string) *http.Request {
			reader := strings.NewReader("payload")
			r := newRequest(context.Background(), "QUERY", url, reader)
			r.GetBody = func() (io.ReadCloser, error) { reader.Reset("payload"); return io.NopCloser(reader), nil }
			return r
		}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
				server.Script(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					body, _ := io.ReadAll(r.Body)
					assert.Equal(t, "payload", string(body))
					time.Sleep(3 * time.Second)
				}))
				client, _ := newClient(t, checkedBase(t, server), hedgeEachSecond(1))
				assert.Equal(t, 200, send(client, c.request(server.URL)).status)
				assert.Len(t, server.Requests(), c.sent)
			})
		})
	}
	inBubbleNamed(t, "upgrade", func(t *testing.T) {
		host := modelScript(modelAnswer{after: 3 * time.Second})
		client, _ := newClient(t, host, hedgeEachSecond(1))
		req := newRequest(t.Context(), http.MethodGet, "http://a.test", nil)
		req.Header.Set("Upgrade", "websocket")
		send(client, req)
		assert.Len(t, host.visits(), 1)
	})
}

func TestHedgeEndsWithTheCaller(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Status(503), httptestutil.Hang())
		client, transport := newClient(t, checkedBase(t, server), hedgeEachSecond(2))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(2*time.Second, cancel)
		r := get(ctx, client, server.URL)
		require.ErrorIs(t, r.err, context.Canceled)
		assert.Equal(t, 2*time.Second, r.took)
		inFlight, _ := transport.InFlight()
		assert.Zero(t, inFlight)
	})
}

func TestHedgeClosesAnAnswerThatComesTooLateAndFreesItsContexts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		contexts := make(chan context.Context, 2)
		host := modelScript(modelAnswer{after: 5 * time.Second}, modelAnswer{})
		deaf := httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			contexts <- req.Context()
			return host.RoundTrip(req.WithContext(context.Background()))
		})
		client, _ := newClient(t, httptestutil.CheckBodies(t, deaf), hedgeEachSecond(1))
		assert.Equal(t, time.Second, get(t.Context(), client, "http://a.test").took)
		time.Sleep(time.Minute)
		assert.Error(t, (<-contexts).Err())
		assert.Error(t, (<-contexts).Err())
	})
}

func TestHedgePanicsOnTheCallersGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := modelScript(modelAnswer{after: time.Hour})
		client, transport := newClient(t, httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			if strategies.ResendCount(req.Context()) > 0 {
				panic("boom")
			}
			return host.RoundTrip(req)
		}), hedgeEachSecond(1))
		assert.PanicsWithValue(t, "boom", func() { get(t.Context(), client, "http://a.test") })
		synctest.Wait()
		assert.Zero(t, transport.Breakers().List()[0].InFlight)
	})
}

func TestHedgeDoesNotJoinTheQueueOfARateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newClient(t, modelScript(modelAnswer{}), hedgeEachSecond(1), func(o *steady.Options) { o.RateLimit.PerSecond = 0.25 })
		get(t.Context(), client, "http://a.test")
		ctx, report := withReportOf(t)
		assert.Equal(t, 4*time.Second, get(ctx, client, "http://a.test").took)
		assert.Empty(t, reportedOfKind(report, strategies.EventHedge))
	})
}

func TestHedgeLeavesFailuresToAnOuterRetry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := modelScript(modelAnswer{err: errors.New("reset")})
		_, inner := newClient(t, host, hedgeEachSecond(2))
		client, _ := newClient(t, inner, exactRetriesEachSecond)
		require.Error(t, get(t.Context(), client, "http://a.test").err)
		assert.Len(t, host.visits(), 4)
	})
}

func TestHedgeDelayIsLearnedAndSurvivesDerive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		script := make([]modelAnswer, 102)
		for i := range script {
			script[i].after = 100 * time.Millisecond
		}
		script[0].after, script[100].after = 5*time.Second, 5*time.Second
		client, transport := newClient(t, modelScript(script...), hedgeByQuantile)
		assert.Equal(t, 5*time.Second, get(t.Context(), client, "http://a.test").took, "nothing is known yet")
		for range 99 {
			get(t.Context(), client, "http://a.test")
		}
		derived, err := transport.Derive(singleAttempt)
		require.NoError(t, err)
		assert.InDelta(t, 0.21, get(t.Context(), &http.Client{Transport: derived}, "http://a.test").took.Seconds(), 0.01)
	})
}
