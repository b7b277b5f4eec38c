package telemetry_test

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/telemetry"
)

// caller returns a function that makes a successful call to the last of so many hosts.
func caller(t testing.TB, hosts int, method string, options ...steady.Option) func() {
	base := httptestutil.RoundTripFunc(func(*http.Request) (*http.Response, error) { return respond(200), nil })
	transport, err := steady.NewStandardTransport(append(options, steady.WithBase(base))...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, transport.Close()) })

	var req *http.Request
	call := func() {
		resp, err := transport.RoundTrip(req)
		if err != nil {
			t.Error(err)
			return
		}
		resp.Body.Close()
	}
	for i := range hosts {
		ctx := steady.PerRequest(context.Background(), steady.RequestOptions{Operation: fmt.Sprint("op", i%7)})
		req, err = http.NewRequestWithContext(ctx, method, fmt.Sprintf("http://host%d.test", i), nil)
		require.NoError(t, err)
		call()
	}
	return call
}

// allocations takes the least of single runs, since under the race detector a sync.Pool drops items at random.
func allocations(call func()) float64 {
	least := math.Inf(1)
	for range 100 {
		least = min(least, testing.AllocsPerRun(1, call))
	}
	return least
}

func TestASuccessfulCallAllocatesNothingMore(t *testing.T) {
	for _, hosts := range []int{1, 10, 500} {
		for _, method := range []string{"GET", "PURGE"} {
			t.Run(fmt.Sprint(hosts, method), func(t *testing.T) {
				m := newMeters()
				observed := caller(t, hosts, method, telemetry.Metrics(m), telemetry.Spans(), telemetry.Log(slog.Default()))
				assert.Equal(t, allocations(caller(t, hosts, method)), allocations(observed))
				assert.Equal(t, counts{"success": int64(hosts) + 200}, m.by(t, "steady.call.duration", "outcome"))
			})
		}
	}
}

func BenchmarkSuccessfulCall(b *testing.B) {
	for _, c := range []struct {
		name    string
		hosts   int
		options []steady.Option
	}{
		{"bare", 1, nil},
		{"empty-observer", 1, []steady.Option{steady.WithObserver(func(context.Context, steady.Event) {})}},
		{"noop-provider", 1, []steady.Option{telemetry.Metrics(noop.NewMeterProvider())}},
		{"metrics", 1, []steady.Option{telemetry.Metrics(newMeters())}},
		{"metrics-20-hosts", 20, []steady.Option{telemetry.Metrics(newMeters())}},
		{"metrics-past-the-cap", 500, []steady.Option{telemetry.Metrics(newMeters())}},
		{"metrics-spans-log", 1, []steady.Option{telemetry.Metrics(newMeters()), telemetry.Spans(), telemetry.Log(nil)}},
	} {
		b.Run(c.name, func(b *testing.B) {
			call := caller(b, c.hosts, "GET", c.options...)
			b.ReportAllocs()
			for b.Loop() {
				call()
			}
		})
	}
}

func BenchmarkCollect4000Hosts(b *testing.B) {
	m := newMeters()
	caller(b, 4000, "GET", telemetry.Metrics(m))
	b.ReportAllocs()
	for b.Loop() {
		m.collect(b)
	}
}
