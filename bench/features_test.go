package bench

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/failsafe-go/failsafe-go"
	"github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	"github.com/failsafe-go/failsafe-go/ratelimiter"
	"github.com/failsafe-go/failsafe-go/timeout"
	"github.com/sony/gobreaker/v2"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/clients"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
	"github.com/steady-http/steady/telemetry"
)

// oneCall is what each stack adds to a successful call from one goroutine.
func oneCall(label string, s stacks) contest {
	s[baseline] = bare
	return success(label, s, 1, 1)
}

func layerContests() []contest {
	defaults := steady.DefaultOptions()
	adaptive := defaults.Concurrency
	adaptive.Adaptive = true
	const unreachedRate = 1_000_000_000
	return []contest{
		oneCall("Concurrency limit", stacks{bySteady: defaults.Concurrency.Wrap, byFailsafe: withPolicy(tuned.limiter)}),
		oneCall("Adaptive limit", stacks{bySteady: adaptive.Wrap, byFailsafe: withPolicy(failsafeStack{adaptive: true}.limiter)}),
		oneCall("Timeout", stacks{
			bySteady:   strategies.AttemptTimeout{Duration: time.Minute}.Wrap,
			byFailsafe: withPolicy(func() policy { return timeout.New[*http.Response](time.Minute) }),
		}),
		oneCall("Retry", stacks{
			bySteady: defaults.Retry.Wrap, byFailsafe: withPolicy(tuned.retry),
			byRetryable: func(base http.RoundTripper) http.RoundTripper { return retryableWithoutTimeout(base) },
		}),
		oneCall("Breaker", stacks{bySteady: defaults.Breaker.Wrap, byFailsafe: withPolicy(tuned.breaker), byGobreaker: withGobreaker(peerBreak)}),
		oneCall("Hedge, fixed delay", stacks{
			bySteady:     strategies.Hedge{MaxHedges: 1, Delay: time.Minute}.Wrap,
			byFailsafe:   withPolicy(func() policy { return hedgepolicy.NewWithDelay[*http.Response](time.Minute) }),
			byHedgedhttp: withHedgedhttp(time.Minute),
		}),
		oneCall("Hedge, quantile", stacks{
			bySteady:   strategies.Hedge{MaxHedges: 1, Quantile: 0.95}.Wrap,
			byFailsafe: withPolicy(func() policy { return quantileHedge().Build() }),
		}),
		oneCall("Rate limit", stacks{
			bySteady:   strategies.RateLimit{PerSecond: unreachedRate, Burst: unreachedRate}.Wrap,
			byFailsafe: withPolicy(func() policy { return ratelimiter.NewBursty[*http.Response](unreachedRate, time.Second) }),
		}),
		oneCall("Fallback", stacks{
			bySteady:   strategies.Fallback{Func: func(*http.Request, *http.Response, error) (*http.Response, error) { return nil, errStatus }}.Wrap,
			byFailsafe: withPolicy(func() policy { return fallback.NewWithError[*http.Response](errStatus) }),
		}),
		oneCall("Endpoints", stacks{bySteady: strategies.Endpoints{{URL: "https://api0.test"}, {URL: "https://api1.test"}}.Wrap}),
		oneCall("Prepare", stacks{bySteady: strategies.Prepare(func(*http.Request) error { return nil }).Wrap}),
	}
}

func namedClient(file string) wrapper {
	return func(base http.RoundTripper) http.RoundTripper {
		return must(must(clients.Parse([]byte(file), steady.WithBase(base))).Client("api")).Transport
	}
}

func sdkMetrics() steady.Option {
	return telemetry.Metrics(metric.NewMeterProvider(metric.WithReader(metric.NewManualReader())))
}

func stackContests() []contest {
	log := telemetry.Log(slog.New(slog.NewJSONHandler(io.Discard, nil)))
	return []contest{
		oneCall("Standard transport", stacks{bySteady: standard(), byFailsafe: tuned.wrap, byRetryable: retryable(time.Second)}),
		oneCall("Named client", stacks{bySteady: namedClient("clients: {api: {}}")}),
		oneCall("Named client, default header", stacks{bySteady: namedClient(`clients: {api: {base_url: "https://api0.test/", headers: {Accept: application/json}}}`)}),
		oneCall("With metrics on the OpenTelemetry SDK", stacks{bySteady: standard(sdkMetrics())}),
		oneCall("With metrics, span events and the log", stacks{bySteady: standard(sdkMetrics(), telemetry.Spans(), log)}),
	}
}

// bodyContests time whole calls, since the copying is part of what differs.
func bodyContests() (contests []contest) {
	for _, size := range []struct {
		name  string
		bytes int
	}{{"1 KB", 1e3}, {"1 MB", 1e6}} {
		content := make([]byte, size.bytes)
		tagged := httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			resp, err := instant(http.StatusOK, content)(req)
			if err == nil {
				resp.Header.Set("ETag", `"v1"`)
			}
			return resp, err
		})
		download := func(label string, s stacks) contest {
			return contest{label + ", " + size.name, func(t *testing.T) map[string]workload {
				return s.workloads(func(wrap wrapper) workload { return callers(t, 1, wrap(tagged), hostURL(0)) })
			}}
		}
		usual := stacks{bySteady: standard(), byFailsafe: tuned.wrap, byRetryable: retryable(time.Second)}
		lastGood := must(strategies.NewLastGood(strategies.LastGoodOptions{MaxBytes: 1e7, Public: true}))
		contests = append(contests,
			contest{"Upload, " + size.name, func(t *testing.T) map[string]workload {
				return usual.workloads(func(wrap wrapper) workload { return uploader(t, wrap(healthyBase), content) })
			}},
			download("Download", usual),
			download("Download with `Resume`", stacks{bySteady: resuming}),
			download("Download with `Buffer`", stacks{bySteady: standard(func(o *steady.Options) { o.Buffer.MaxBytes = 1e7 })}),
			download("Download with `LastGood`", stacks{bySteady: standard(func(o *steady.Options) { o.Fallback.LastGood = lastGood })}),
		)
	}
	return contests
}

func uploader(t *testing.T, transport http.RoundTripper, content []byte) workload {
	return workload{func() error {
		return consume(transport.RoundTrip(must(http.NewRequestWithContext(t.Context(), http.MethodPut, hostURL(0), bytes.NewReader(content)))))
	}}
}

// functionContests guard a function that does nothing.
func functionContests() []contest {
	do := func(t *testing.T, transport *steady.Transport) workload {
		ctx := t.Context()
		return workload{func() error {
			_, err := steady.Do(ctx, transport, func(error) bool { return true }, "db", func(context.Context) (*http.Response, error) { return nil, nil })
			return err
		}}
	}
	execute := func(t *testing.T, policies ...policy) workload {
		executor, ctx := failsafe.With(policies...), t.Context()
		return workload{func() error {
			_, err := executor.WithContext(ctx).GetWithExecution(func(failsafe.Execution[*http.Response]) (*http.Response, error) { return nil, nil })
			return err
		}}
	}
	return []contest{
		{"Five layers", func(t *testing.T) map[string]workload {
			return map[string]workload{bySteady: do(t, must(steady.NewStandardTransport())), byFailsafe: execute(t, tuned.policies()...)}
		}},
		{"Breaker alone", func(t *testing.T) map[string]workload {
			breaker := gobreaker.NewCircuitBreaker[*http.Response](gobreaker.Settings{})
			return map[string]workload{
				bySteady:   do(t, must(steady.Compose(func(o *steady.Options) []steady.Layer { return []steady.Layer{o.Breaker} }))),
				byFailsafe: execute(t, tuned.breaker()),
				byGobreaker: {func() error {
					_, err := breaker.Execute(func() (*http.Response, error) { return nil, nil })
					return err
				}},
			}
		}},
	}
}

func reportFeatures(t *testing.T, s *section) {
	var slower []string
	var contested int
	add := func(caption, suffix string, contests []contest, peers ...string) {
		for i, result := range costTable(t, s, caption, peers, contests) {
			if lead, hasPeer := result.lead(); hasPeer {
				contested++
				if lead < 1 {
					slower = append(slower, contests[i].label+suffix)
				}
			}
		}
	}
	add("One layer alone: time (and allocations) added to a call", "", layerContests(), byFailsafe, byRetryable, byGobreaker, byHedgedhttp)
	add("The whole stack: time (and allocations) added to a call", "", stackContests(), byFailsafe, byRetryable)
	add("Bodies: time (and allocations) of a whole call", "", bodyContests(), byFailsafe, byRetryable)
	add("`Do`: time (and allocations) of a call", " in `Do`", functionContests(), byFailsafe, byGobreaker)
	add("Administration: time (and allocations)", "", adminContests(10, 4000, 1000))
	measured := fmt.Sprintf("ahead in %d of %d", contested-len(slower), contested)
	if len(slower) > 0 {
		measured += "; behind in " + strings.Join(slower, "; ")
	}
	s.target("No feature is slower than a peer's", len(slower) == 0, "%s", measured)
}
