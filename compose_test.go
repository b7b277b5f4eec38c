package steady_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

// passingLayer is a user's layer that does nothing.
var passingLayer = strategies.LayerFunc(func(next http.RoundTripper) http.RoundTripper {
	return httptestutil.RoundTripFunc(next.RoundTrip)
})

// inEveryJoining runs a test with the layers in one stack, with a user's layers
// between them, and each wrapped alone around the next.
func inEveryJoining(t *testing.T, layers []steady.Layer, test func(*testing.T, *stage)) {
	for name, join := range map[string]func(*stage){
		"stacked": func(s *stage) { s.compose(layers...) },
		"interleaved": func(s *stage) {
			all := []steady.Layer{passingLayer}
			for _, layer := range layers {
				all = append(all, layer, passingLayer)
			}
			s.compose(all...)
		},
		"wrapped": func(s *stage) {
			s.client.Transport = httptestutil.CheckBodies(s.t, s.Transport())
			for _, layer := range slices.Backward(layers) {
				s.client.Transport = layer.Wrap(s.client.Transport)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				join(s)
				test(t, s)
			})
		})
	}
}

func TestLayerOrderDecidesWhatATimeoutBounds(t *testing.T) {
	retry := strategies.Retry{MaxRetries: 2}
	total, attempt := strategies.TotalTimeout{Duration: time.Second}, strategies.AttemptTimeout{Duration: time.Second}
	for name, c := range map[string]struct {
		layers   []steady.Layer
		attempts int
		want     error
	}{
		"total outside retry":   {[]steady.Layer{total, retry}, 1, steady.ErrTotalTimeout},
		"total inside retry":    {[]steady.Layer{retry, total}, 3, steady.ErrTotalTimeout},
		"attempt outside retry": {[]steady.Layer{attempt, retry}, 1, steady.ErrAttemptTimeout},
		"attempt inside retry":  {[]steady.Layer{retry, attempt}, 3, steady.ErrAttemptTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			inEveryJoining(t, c.layers, func(t *testing.T, s *stage) {
				s.Script(httptestutil.Hang())
				r := s.get()
				requireOurTimeout(t, r.err, c.want)
				assert.Equal(t, time.Duration(c.attempts)*time.Second, r.took)
				assert.Equal(t, c.attempts, s.hits())
			})
		})
	}
}

func TestLayerOrderDecidesWhatABreakerCounts(t *testing.T) {
	retry, breaker := strategies.Retry{MaxRetries: 2}, strategies.Breaker{ConsecutiveFailures: 2, BreakDuration: time.Hour}
	for name, c := range map[string]struct {
		layers []steady.Layer
		hits   int
	}{"calls": {[]steady.Layer{breaker, retry}, 6}, "attempts": {[]steady.Layer{retry, breaker}, 2}} {
		t.Run(name, func(t *testing.T) {
			inEveryJoining(t, c.layers, func(t *testing.T, s *stage) {
				s.Script(httptestutil.Status(503))
				assert.Equal(t, "status 503", s.get().body)
				s.get()
				require.ErrorIs(t, s.get().err, steady.ErrCircuitOpen)
				assert.Equal(t, c.hits, s.hits())
			})
		})
	}
}

func layerOrders(layers []steady.Layer) (orders [][]steady.Layer) {
	if len(layers) == 1 {
		return [][]steady.Layer{layers}
	}
	for _, order := range layerOrders(layers[1:]) {
		for i := range layers {
			orders = append(orders, slices.Insert(slices.Clone(order), i, layers[0]))
		}
	}
	return orders
}

func TestLayersWorkInAnyOrder(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		for _, order := range layerOrders([]steady.Layer{
			strategies.Concurrency{Limit: 1}, strategies.TotalTimeout{Duration: time.Minute},
			strategies.Retry{MaxRetries: 1, Delay: time.Second}, strategies.Breaker{ConsecutiveFailures: 3}, passingLayer,
		}) {
			s.compose(order...)
			s.Script(statusScript(503, 200, 503)...)
			before := s.hits()
			require.Equal(t, "status 200", s.do("QUERY", strings.NewReader("query")).body, "%#v", order)
			require.Equal(t, "status 503", s.do("POST", strings.NewReader("pay")).body, "%#v", order)
			require.Equal(t, 3, s.hits()-before, "%#v", order)
			require.Equal(t, "query", string(s.Requests()[before+1].Body))
			require.Zero(t, s.breaker().InFlight)
		}
	})
}

func TestUsersLayerDoesNotHideATimeout(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.compose(strategies.AttemptTimeout{Duration: 100 * time.Millisecond}, passingLayer, strategies.Breaker{FailureRatio: 1, MinimumThroughput: 99, SamplingDuration: time.Hour})
		s.Script(httptestutil.Hang())
		const calls = 20 // the timers above and beneath the layer race
		for range calls {
			requireOurTimeout(t, s.get().err, steady.ErrAttemptTimeout)
		}
		assert.Equal(t, slices.Repeat([]strategies.Reason{"attempt_timeout"}, calls), s.reasons(strategies.EventTimeout))
		assert.Equal(t, calls, s.breaker().Failures)
	})
}

func TestUsersLayerMaySendElsewhereTwiceOrWithAnotherContext(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		mirror := strategies.LayerFunc(func(next http.RoundTripper) http.RoundTripper {
			return httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
				copies := make(chan reply, 2)
				for i, ctx := range []context.Context{req.Context(), t.Context()} {
					go func() { copies <- get(ctx, &http.Client{Transport: next}, fmt.Sprint("http://mirror", i)) }()
				}
				resp, err := next.RoundTrip(req)
				assert.Equal(t, []int{200, 200}, []int{(<-copies).status, (<-copies).status})
				return resp, err
			})
		})
		s.compose(strategies.Retry{}, mirror, strategies.Breaker{FailureRatio: 1, SamplingDuration: time.Hour})
		assert.Equal(t, 200, s.get().status)
		list := s.transport.Breakers().List()
		require.Len(t, list, 3)
		for _, b := range list {
			assert.Equal(t, []int{1, 0}, []int{b.Attempts, b.InFlight}, b.Key)
		}
	})
}

func TestDeriveSharesStateButNotSettings(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(withoutRetries, opensAfter(1), limitedTo(strategies.Concurrency{Limit: 1}))
		derived, err := s.transport.Derive(func(o *steady.Options) { o.AttemptTimeout = time.Second })
		require.NoError(t, err)
		client := &http.Client{Transport: derived}

		s.Script(okAfter(2 * time.Second))
		call := s.start(t.Context(), s.URL)
		require.ErrorIs(t, get(t.Context(), client, s.URL).err, steady.ErrConcurrencyLimit)
		assert.Equal(t, 200, (<-call).status)
		require.ErrorIs(t, get(t.Context(), client, s.URL).err, steady.ErrAttemptTimeout)
		require.ErrorIs(t, s.get().err, steady.ErrCircuitOpen)

		_, err = s.transport.Derive(func(o *steady.Options) { o.MaxKeys = -1 })
		require.ErrorContains(t, err, "MaxKeys")
	})
}

func TestUsersLayerDoesNotHideABodyTimeout(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.compose(strategies.IdleTimeout{Body: time.Second}, passingLayer)
		s.Script(httptestutil.Stall(200, ""))
		for range 20 {
			requireOurTimeout(t, s.get().err, steady.ErrBodyIdleTimeout)
		}
		assert.Equal(t, 20, len(s.heard(strategies.EventTimeout)))
	})
}

func TestRetryWrappedSeparatelyKnowsTheTimeoutAboveIt(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.RetryAfter(http.StatusTooManyRequests, 5*time.Second))
		retry := strategies.Retry{MaxRetries: 1}.Wrap(server.Transport())
		r := get(t.Context(), &http.Client{Transport: strategies.TotalTimeout{Duration: 3 * time.Second}.Wrap(retry)}, server.URL)
		assert.Equal(t, http.StatusTooManyRequests, r.status)
		assert.Zero(t, r.took)
	})
}
