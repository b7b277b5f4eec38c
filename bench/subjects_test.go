package bench

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/adaptivelimiter"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	"github.com/failsafe-go/failsafe-go/failsafehttp"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/hashicorp/go-retryablehttp"
	"github.com/sony/gobreaker/v2"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

// A wrapper puts a new instance of one library's stack above a base.
type wrapper func(base http.RoundTripper) http.RoundTripper

type subject struct {
	name string
	wrap wrapper
}

func names(subjects []subject) (names []string) {
	for _, s := range subjects {
		names = append(names, s.name)
	}
	return names
}

// The stacks as their users would run them against many hosts.
var (
	steadyDefault   = subject{"steady", standard()}
	failsafeDotnet  = subject{"failsafe-go, .NET's numbers", perHost(dotnet.wrap)}
	failsafeTuned   = subject{"failsafe-go, tuned", perHost(tuned.wrap)}
	retryableAlone  = subject{"go-retryablehttp", retryable(time.Second)}
	retryableBroken = subject{"go-retryablehttp + gobreaker", perHost(retryableOverGobreaker(time.Second, peerBreak))}
)

const peerBreak = 5 * time.Second

func bare(base http.RoundTripper) http.RoundTripper { return base }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func standard(options ...steady.Option) wrapper {
	return func(base http.RoundTripper) http.RoundTripper {
		return must(steady.NewStandardTransport(append([]steady.Option{steady.WithBase(base)}, options...)...))
	}
}

// perHost gives each host a stack of its own. No peer keeps state by host, so
// its users write this map, or let one sick host open the breaker for all.
func perHost(wrap wrapper) wrapper {
	return func(base http.RoundTripper) http.RoundTripper {
		var stacks sync.Map
		return httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			stack, found := stacks.Load(req.URL.Host)
			if !found {
				stack, _ = stacks.LoadOrStore(req.URL.Host, wrap(base))
			}
			return stack.(http.RoundTripper).RoundTrip(req)
		})
	}
}

func transient(resp *http.Response, err error) bool {
	if err != nil {
		return !errors.Is(err, context.Canceled)
	}
	return resp != nil && (resp.StatusCode >= 500 || resp.StatusCode == http.StatusRequestTimeout || resp.StatusCode == http.StatusTooManyRequests)
}

// A failsafeStack is the five standard layers in failsafe-go.
type failsafeStack struct {
	failureRatio     float64
	minimumCalls     uint
	delay, breakFor  time.Duration
	budget, adaptive bool
}

var (
	// dotnet has the numbers of Microsoft's standard handler.
	dotnet = failsafeStack{failureRatio: 0.1, minimumCalls: 100, delay: 2 * time.Second, breakFor: peerBreak}
	// tuned has a tolerant breaker and a retry budget.
	tuned = failsafeStack{failureRatio: 0.5, minimumCalls: 20, delay: 500 * time.Millisecond, breakFor: peerBreak, budget: true}
)

type policy = failsafe.Policy[*http.Response]

func (f failsafeStack) wrap(base http.RoundTripper) http.RoundTripper {
	return failsafehttp.NewRoundTripper(base, f.policies()...)
}

func (f failsafeStack) policies() []policy {
	return []policy{f.limiter(), timeout.New[*http.Response](30 * time.Second), f.retry(), f.breaker(), timeout.New[*http.Response](10 * time.Second)}
}

func (f failsafeStack) limiter() policy {
	if f.adaptive {
		return adaptivelimiter.NewBuilder[*http.Response]().WithLimits(20, 1000, 100).Build()
	}
	return bulkhead.New[*http.Response](1000)
}

func (f failsafeStack) retry() policy {
	retry := failsafehttp.NewRetryPolicyBuilder().WithMaxRetries(3).AbortOnErrors(circuitbreaker.ErrOpen).ReturnLastFailure()
	if f.delay > 0 {
		retry = retry.WithBackoff(f.delay, 30*time.Second).WithJitterFactor(0.25)
	}
	if f.budget {
		retry = retry.WithBudget(budget.New())
	}
	return retry.Build()
}

func (f failsafeStack) breaker() policy {
	return circuitbreaker.NewBuilder[*http.Response]().HandleIf(transient).
		WithFailureRateThreshold(f.failureRatio, f.minimumCalls, 30*time.Second).WithDelay(f.breakFor).Build()
}

// retryable is go-retryablehttp as shipped, with a 10 s limit on each attempt.
func retryable(delay time.Duration) wrapper {
	return func(base http.RoundTripper) http.RoundTripper {
		transport := retryableWithoutTimeout(base)
		transport.Client.RetryWaitMin = delay
		transport.Client.HTTPClient.Timeout = 10 * time.Second
		return transport
	}
}

func retryableWithoutTimeout(base http.RoundTripper) *retryablehttp.RoundTripper {
	client := retryablehttp.NewClient()
	client.Logger = nil
	client.HTTPClient = &http.Client{Transport: base}
	client.CheckRetry = func(ctx context.Context, resp *http.Response, err error) (bool, error) {
		if errors.Is(err, gobreaker.ErrOpenState) || errors.Is(err, gobreaker.ErrTooManyRequests) {
			return false, err
		}
		return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
	}
	return &retryablehttp.RoundTripper{Client: client}
}

func retryableOverGobreaker(delay, breakFor time.Duration) wrapper {
	return func(base http.RoundTripper) http.RoundTripper {
		return retryable(delay)(withGobreaker(breakFor)(base))
	}
}

var errTransient = errors.New("transient")

// withGobreaker is sony/gobreaker with its own rule for opening.
func withGobreaker(breakFor time.Duration) wrapper {
	return func(base http.RoundTripper) http.RoundTripper {
		breaker := gobreaker.NewTwoStepCircuitBreaker[*http.Response](gobreaker.Settings{Timeout: breakFor})
		return httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			done, err := breaker.Allow()
			if err != nil {
				return nil, err
			}
			resp, err := base.RoundTrip(req)
			if transient(resp, err) {
				done(errTransient)
			} else {
				done(nil)
			}
			return resp, err
		})
	}
}

// withPolicy is one of failsafe-go's policies alone.
func withPolicy(build func() policy) wrapper {
	return func(base http.RoundTripper) http.RoundTripper { return failsafehttp.NewRoundTripper(base, build()) }
}
