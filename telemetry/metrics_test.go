package telemetry_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
	"github.com/steady-http/steady/telemetry"
)

// A scenario makes one thing happen.
type scenario struct {
	name    string
	options func(*testing.T) steady.Option
	run     func(context.Context, *steady.Transport)
	// metrics maps an instrument, and the attributes to add it up by, to the totals.
	metrics map[string]counts
	spans   []string
	log     []string
}

func calling(method string, urls ...string) func(context.Context, *steady.Transport) {
	return func(ctx context.Context, transport *steady.Transport) {
		for _, url := range urls {
			send(ctx, transport, method, url)
		}
	}
}

func with(option steady.Option) func(*testing.T) steady.Option {
	return func(*testing.T) steady.Option { return option }
}

func serving(option steady.Option, steps ...http.Handler) func(*testing.T) steady.Option {
	return func(t *testing.T) steady.Option {
		return func(o *steady.Options) { script(t, steps...)(o); option(o) }
	}
}

func asIs(*steady.Options) {}

var scenarios = []scenario{{
	name: "success", options: with(asIs), run: calling("GET", api+"/404"),
	metrics: map[string]counts{
		"steady.call.duration client key http.request.method operation outcome error.type": {"shop " + api + " GET - success -": 1},
		"steady.attempt.duration verdict error.type":                                       {"healthy -": 1},
	},
}, {
	name: "recovered", run: calling("GET", api),
	options: serving(asIs, httptestutil.RetryAfter(429, time.Second), httptestutil.Status(200)),
	metrics: map[string]counts{
		"steady.call.duration outcome error.type":    {"recovered -": 1},
		"steady.attempt.duration verdict error.type": {"transient 429": 1, "healthy -": 1},
		"steady.retries reason":                      {"retry_after": 1},
	},
	spans: []string{"attempt", "retry", "attempt", "done"},
	log:   []string{"INFO retrying"},
}, {
	name: "withheld", options: with(asIs), run: calling("POST", api+"/503"),
	metrics: map[string]counts{
		"steady.call.duration outcome error.type":            {"failed 503": 1},
		"steady.retries.withheld http.request.method reason": {"POST unsafe": 1},
	},
	spans: []string{"attempt", "retry_withheld", "done"},
	log:   []string{"INFO not retrying", "WARN call failed"},
}, {
	name: "timeout", options: with(asIs), run: calling("GET", api+"/hang"),
	metrics: map[string]counts{
		"steady.call.duration outcome error.type": {"failed attempt_timeout": 1},
		"steady.timeouts reason":                  {"attempt_timeout": 2},
		"steady.retries.withheld reason":          {"max_retries": 1},
	},
	spans: []string{"timeout", "attempt", "retry", "timeout", "attempt", "retry_withheld", "done"},
	log:   []string{"WARN timeout", "INFO retrying", "INFO not retrying", "WARN call failed"},
}, {
	name: "idle body", options: serving(asIs, httptestutil.Stall(200, "part")), run: calling("GET", api),
	metrics: map[string]counts{"steady.timeouts key reason": {api + " body_idle_timeout": 1}},
	spans:   []string{"timeout"},
	log:     []string{"WARN timeout"},
}, {
	name: "canceled", options: with(asIs),
	run: func(ctx context.Context, transport *steady.Transport) {
		ctx, cancel := context.WithCancel(ctx)
		time.AfterFunc(time.Second, cancel)
		send(ctx, transport, "GET", api+"/hang")
	},
	metrics: map[string]counts{
		"steady.call.duration outcome error.type":    {"canceled -": 1},
		"steady.attempt.duration verdict error.type": {"ignored -": 1},
	},
	spans: []string{"attempt", "done"},
}, {
	name: "refused", options: with(func(o *steady.Options) { o.RateLimit = strategies.RateLimit{PerSecond: 1, MaxWait: time.Millisecond} }),
	run: calling("GET", api, api),
	metrics: map[string]counts{
		"steady.call.duration outcome error.type": {"success -": 1, "refused rate_limit": 1},
		"steady.refusals reason":                  {"rate_limit": 1},
	},
	spans: []string{"refusal", "done"},
	log:   []string{"WARN call refused"},
}, {
	name: "wait", options: with(func(o *steady.Options) { o.RateLimit.PerSecond = 1 }), run: calling("GET", api, api),
	metrics: map[string]counts{"steady.wait.duration reason": {"rate_limit": 1}},
	spans:   []string{"wait"},
	log:     []string{"DEBUG call waited"},
}, {
	name: "fallback", run: calling("POST", api+"/503"),
	options: with(func(o *steady.Options) {
		o.Fallback.Func = func(*http.Request, *http.Response, error) (*http.Response, error) { return respond(200), nil }
	}),
	metrics: map[string]counts{
		"steady.call.duration outcome error.type": {"fallback status": 1},
		"steady.fallbacks reason":                 {"status": 1},
	},
	spans: []string{"attempt", "retry_withheld", "fallback", "done"},
	log:   []string{"INFO not retrying", "WARN fallback answered"},
}, {
	name: "hedge", run: calling("GET", api),
	options: serving(func(o *steady.Options) { o.Hedge = strategies.Hedge{MaxHedges: 1, Delay: time.Second} },
		httptestutil.Hang(), httptestutil.Status(200)),
	metrics: map[string]counts{"steady.hedges key": {api: 1}},
	spans:   []string{"hedge", "attempt", "attempt"},
	log:     []string{"DEBUG hedging"},
}, {
	name:    "failover",
	options: with(func(o *steady.Options) { o.Endpoints = []steady.Endpoint{{URL: api}, {URL: "http://spare.test"}} }),
	run: func(ctx context.Context, transport *steady.Transport) {
		_ = transport.Breakers().Isolate(api)
		send(ctx, transport, "GET", api)
	},
	metrics: map[string]counts{
		"steady.failovers key":                   {"http://spare.test:80": 1},
		"steady.breaker.transitions key from to": {api + " closed isolated": 1},
	},
	spans: []string{"failover"},
	log:   []string{"WARN breaker isolated", "INFO failing over"},
}, {
	name: "resume", run: calling("GET", api),
	options: serving(func(o *steady.Options) { o.Resume.MaxResumes = 1 },
		http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("ETag", `"1"`)
			httptestutil.Truncate("abcdef", 3).ServeHTTP(w, r)
		}),
		httptestutil.Respond(206, "def", "ETag", `"1"`, "Content-Range", "bytes 3-5/6")),
	metrics: map[string]counts{"steady.resumes key reason": {api + " error": 1}},
	spans:   []string{"resume"},
	log:     []string{"INFO resuming body"},
}, {
	name: "untracked", options: with(func(o *steady.Options) { o.MaxKeys = 1 }),
	run: func(ctx context.Context, transport *steady.Transport) {
		_ = transport.Breakers().Isolate("http://only.test")
		send(ctx, transport, "GET", api)
	},
	metrics: map[string]counts{"steady.calls.untracked key": {api: 1}},
	spans:   []string{"untracked"},
	log:     []string{"WARN breaker isolated", "WARN call untracked, MaxKeys are all in use"},
}, {
	name: "any function", options: with(asIs),
	run: func(ctx context.Context, transport *steady.Transport) {
		ctx = steady.PerRequest(ctx, steady.RequestOptions{Operation: "query"})
		_, _ = steady.Do(ctx, transport, nil, "db", func(context.Context) (int, error) { return 1, nil })
	},
	metrics: map[string]counts{"steady.call.duration key http.request.method operation outcome": {"db - query success": 1}},
}}

func TestEachEventIsMeasuredAndDocumented(t *testing.T) {
	manual, err := os.ReadFile("../docs/metrics.md")
	require.NoError(t, err)
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				m := newMeters()
				s.run(t.Context(), newTransport(t, s.options(t), telemetry.Metrics(m)))
				synctest.Wait()
				for query, want := range s.metrics {
					words := strings.Fields(query)
					var keys []attribute.Key
					for _, word := range words[1:] {
						keys = append(keys, attribute.Key(word))
					}
					assert.Equal(t, want, m.by(t, words[0], keys...), query)
				}
				for instrument := range m.collect(t) {
					assert.Contains(t, string(manual), "| `"+instrument+"` |")
				}
			})
		})
	}
}

func TestDurationsAreInSeconds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeters()
		get(newTransport(t, telemetry.Metrics(m)), api+"/hang")
		points := m.collect(t)
		assert.InDelta(t, 2+1+2, points["steady.call.duration"][0].sum, 1e-9)
		assert.InDelta(t, 2+2, points["steady.attempt.duration"][0].sum, 1e-9)
	})
}

func TestKeysOperationsAndRoutesAreCapped(t *testing.T) {
	m := newMeters()
	transport := newTransport(t, telemetry.Metrics(m))
	const workers, each = 4, 1000
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for i := range each {
				ctx := steady.PerRequest(t.Context(), steady.RequestOptions{Operation: fmt.Sprint("op", i%71)})
				send(ctx, transport, fmt.Sprint("METHOD", i), fmt.Sprintf("http://host%d.test", i%67))
			}
		})
	}
	group.Go(func() { m.collect(t) })
	group.Wait()

	assert.Len(t, m.by(t, "steady.call.duration", "key"), 50+1)
	assert.Len(t, m.by(t, "steady.call.duration", "operation"), 50+1)
	assert.Equal(t, counts{"_OTHER": workers * each}, m.by(t, "steady.call.duration", "http.request.method"))
	series := len(m.collect(t)["steady.call.duration"])
	assert.GreaterOrEqual(t, series, 200)
	assert.LessOrEqual(t, series, 200+50+1)
}

func TestKnownMethodsCanBeReplaced(t *testing.T) {
	t.Setenv("OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS", "GET, PROPFIND")
	m := newMeters()
	transport := newTransport(t, telemetry.Metrics(m))
	for _, method := range []string{"GET", "get", "PROPFIND", "POST"} {
		send(t.Context(), transport, method, api)
	}
	assert.Equal(t, counts{"GET": 1, "PROPFIND": 1, "_OTHER": 2}, m.by(t, "steady.call.duration", "http.request.method"))
}

func TestMadeUpStatusesShareASeries(t *testing.T) {
	m := newMeters()
	transport := newTransport(t, noRetries, telemetry.Metrics(m))
	for status := 550; status < 600; status++ {
		get(transport, fmt.Sprint(api, "/", status))
	}
	assert.Equal(t, counts{"_OTHER": 50}, m.by(t, "steady.call.duration", "error.type"))
}

func TestHostileTextIsValidBoundedAndKeptApart(t *testing.T) {
	m := newMeters()
	transport := newTransport(t, touchy, steady.WithName("shop\xff"), telemetry.Metrics(m), func(o *steady.Options) {
		o.Key = func(req *http.Request) string { return req.URL.Fragment }
	})
	keys := []string{"a%FF", "a%FE", "%22%7D%0Aup%201", "x" + strings.Repeat("é", 5000)}
	for _, operation := range []string{"\xc3", strings.Repeat("o", 1<<20)} {
		for _, key := range keys {
			send(steady.PerRequest(t.Context(), steady.RequestOptions{Operation: operation}), transport, "GET", api+"/500#"+key)
		}
	}
	for instrument, points := range m.collect(t) {
		for _, p := range points {
			for _, a := range p.attributes.ToSlice() {
				assert.True(t, utf8.ValidString(a.Value.AsString()), "%s %s", instrument, a.Key)
				assert.Less(t, len(a.Value.AsString()), 1300)
			}
		}
	}
	assert.Len(t, m.by(t, "steady.breaker.state", "key"), len(keys))
	assert.Len(t, m.by(t, "steady.call.duration", "key"), len(keys))
	assert.Equal(t, counts{`"\xc3"`: 4, "_OTHER": 4}, m.by(t, "steady.call.duration", "operation"))
}

func TestCloseStopsEverything(t *testing.T) {
	m := newMeters()
	transport := newTransport(t, telemetry.Metrics(m))
	get(transport, api)
	require.NoError(t, transport.Close())
	get(transport, api)
	assert.Equal(t, counts{"": 1}, m.by(t, "steady.call.duration"))
	assert.Len(t, m.collect(t), 2, "only the two histograms remain")
}

func TestOneOptionServesManyTransports(t *testing.T) {
	m := newMeters()
	option := telemetry.Metrics(m)
	before, after := newTransport(t, steady.WithName("a"), option), newTransport(t, option, steady.WithName("b"))
	get(before, api)
	get(after, api)
	assert.Equal(t, counts{"a": 1, "b": 1}, m.by(t, "steady.breaker.state", "client"))

	require.NoError(t, before.Close())
	get(after, api)
	assert.Equal(t, counts{"a": 1, "b": 2}, m.by(t, "steady.call.duration", "client"))
	assert.Equal(t, counts{"b": 1}, m.by(t, "steady.breaker.state", "client"))
}

func TestNothingCountsTwice(t *testing.T) {
	m, unused := newMeters(), newMeters()
	option := telemetry.Metrics(m)
	transport := newTransport(t, option, option)
	derived, err := transport.Derive(option, telemetry.Metrics(unused))
	require.NoError(t, err)
	copied := newTransport(t, func(o *steady.Options) { *o = transport.Options() }, steady.WithName("copy"))
	for _, each := range []*steady.Transport{transport, derived, copied} {
		get(each, api)
	}
	assert.Equal(t, counts{"shop": 2, "copy": 1}, m.by(t, "steady.call.duration", "client"))
	assert.Equal(t, counts{"shop": 1, "copy": 1}, m.by(t, "steady.breakers", "client"))
	assert.Empty(t, unused.collect(t))
}

var errProvider = errors.New("no instruments today")

type brokenProvider struct{ noop.MeterProvider }

func (brokenProvider) Meter(string, ...metric.MeterOption) metric.Meter { return brokenMeter{} }

type brokenMeter struct{ noop.Meter }

func (brokenMeter) RegisterCallback(metric.Callback, ...metric.Observable) (metric.Registration, error) {
	return nil, errProvider
}

func TestAProvidersErrorFailsTheConstructor(t *testing.T) {
	m := newMeters()
	_, err := steady.NewStandardTransport(telemetry.Metrics(m), telemetry.Metrics(brokenProvider{}))
	require.ErrorIs(t, err, errProvider)
	assert.Empty(t, m.collect(t))
}
