package strategies_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func TestEveryLayerConforms(t *testing.T) {
	for name, layer := range map[string]strategies.Layer{
		"Concurrency":          strategies.Concurrency{Limit: 4, PerHost: 2, QueueSize: 100, ShedBacklog: true},
		"Concurrency, holding": strategies.Concurrency{Limit: 16, HoldUntilBodyEnds: true, Adaptive: true, AdaptiveFloor: 16},
		"TotalTimeout":         strategies.TotalTimeout{Duration: time.Second},
		"AttemptTimeout":       strategies.AttemptTimeout{Duration: time.Second},
		"IdleTimeout":          strategies.IdleTimeout{Body: time.Minute, Stream: time.Minute},
		"Retry":                strategies.Retry{MaxRetries: 2, Delay: time.Second, Jitter: 0.5},
		"Retry, writes":        strategies.Retry{MaxRetries: 2, Writes: strategies.WritesAlways, GenerateIdempotencyKey: true},
		"Breaker":              strategies.Breaker{ConsecutiveFailures: 2, BreakDuration: time.Second},
		"Hedge":                strategies.Hedge{MaxHedges: 2, Delay: 5 * time.Millisecond},
		"Endpoints":            strategies.Endpoints{{URL: "http://server.test"}, {URL: "http://spare.test"}},
		"RateLimit":            strategies.RateLimit{PerSecond: 100, SharedPause: time.Second, FollowHeaders: true},
		"Buffer":               strategies.Buffer{MaxBytes: 2}, // it holds back a body that might fit, and the kit streams small ones
		"Resume":               strategies.Resume{MaxResumes: 2},
		"Prepare":              strategies.Prepare(func(attempt *http.Request) error { attempt.Header.Set("Signature", "x"); return nil }),
		"Fallback": strategies.Fallback{Func: func(*http.Request, *http.Response, error) (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusNoContent}, nil
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			httptestutil.TestLayer(t, layer.Wrap)
		})
	}

	t.Run("LastGood", func(t *testing.T) {
		httptestutil.TestLayer(t, func(next http.RoundTripper) http.RoundTripper {
			lastGood, err := strategies.NewLastGood(strategies.LastGoodOptions{MaxBytes: 1 << 20, Public: true})
			assert.NoError(t, err)
			return strategies.Fallback{LastGood: lastGood}.Wrap(next)
		})
	})
	t.Run("around a user's layer", func(t *testing.T) {
		users := strategies.LayerFunc(func(next http.RoundTripper) http.RoundTripper { return httptestutil.RoundTripFunc(next.RoundTrip) })
		httptestutil.TestLayer(t, func(next http.RoundTripper) http.RoundTripper {
			stack, err := strategies.NewStack(strategies.Config{Base: next},
				strategies.TotalTimeout{Duration: time.Minute}, users, strategies.Retry{MaxRetries: 2}, users, strategies.AttemptTimeout{Duration: time.Second})
			assert.NoError(t, err)
			return stack
		})
	})
}
