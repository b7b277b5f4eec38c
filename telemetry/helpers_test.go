package telemetry_test

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

const api = "http://api.test:80"

// byPath answers "/503" with that status, hangs on "/hang", and is otherwise healthy.
var byPath = httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
	if req.URL.Path == "/hang" {
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	if status, err := strconv.Atoi(strings.TrimPrefix(req.URL.Path, "/")); err == nil {
		return respond(status), nil
	}
	return respond(200), nil
})

func respond(status int) *http.Response {
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}
}

// script is a base on an in-memory server, for use inside a bubble.
func script(t *testing.T, steps ...http.Handler) steady.Option {
	server := httptestutil.NewServer(httptestutil.Config{InMemory: true}, steps...)
	t.Cleanup(server.Close)
	return steady.WithBase(server.Transport())
}

// newTransport has one retry after exactly a second, and no breaker.
func newTransport(t testing.TB, options ...steady.Option) *steady.Transport {
	t.Helper()
	transport, err := steady.NewStandardTransport(append([]steady.Option{func(o *steady.Options) {
		o.Name, o.Base, o.AttemptTimeout = "shop", byPath, 2*time.Second
		o.Retry = strategies.Retry{MaxRetries: 1, Delay: time.Second, MaxRetryAfter: time.Minute}
		o.Breaker = strategies.Breaker{}
	}}, options...)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, transport.Close()) })
	return transport
}

func noRetries(o *steady.Options) { o.Retry.MaxRetries = 0 }

// touchy opens on the first failure, for a quarter of a second.
func touchy(o *steady.Options) {
	noRetries(o)
	o.Breaker = strategies.Breaker{ConsecutiveFailures: 1, BreakDuration: 250 * time.Millisecond, MaxBreakDuration: 250 * time.Millisecond}
}

// send makes a call whose result the test reads from telemetry.
func send(ctx context.Context, transport http.RoundTripper, method, url string) {
	req, err := http.NewRequestWithContext(ctx, method, url, nil)
	if err != nil {
		panic(err)
	}
	if resp, err := (&http.Client{Transport: transport}).Do(req); err == nil {
		_, _ = io.Copy(io.Discard, resp.Body)
		resp.Body.Close()
	}
}

func get(transport http.RoundTripper, url string) { send(context.Background(), transport, "GET", url) }

type meters struct {
	*sdkmetric.MeterProvider
	reader *sdkmetric.ManualReader
}

func newMeters() meters {
	reader := sdkmetric.NewManualReader()
	return meters{sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)), reader}
}

// A point is one series. The value of a histogram is its count.
type point struct {
	attributes attribute.Set
	value      int64
	sum        float64
}

func (m meters) collect(t testing.TB) map[string][]point {
	t.Helper()
	var data metricdata.ResourceMetrics
	require.NoError(t, m.reader.Collect(context.Background(), &data))
	points := map[string][]point{}
	for _, scope := range data.ScopeMetrics {
		for _, instrument := range scope.Metrics {
			var numbers []metricdata.DataPoint[int64]
			switch data := instrument.Data.(type) {
			case metricdata.Gauge[int64]:
				numbers = data.DataPoints
			case metricdata.Sum[int64]:
				numbers = data.DataPoints
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					points[instrument.Name] = append(points[instrument.Name], point{p.Attributes, int64(p.Count), p.Sum})
				}
			}
			for _, p := range numbers {
				points[instrument.Name] = append(points[instrument.Name], point{attributes: p.Attributes, value: p.Value})
			}
		}
	}
	return points
}

// by adds an instrument up by the given attributes, whose values it joins with spaces. "-" is an absent one.
func (m meters) by(t testing.TB, instrument string, keys ...attribute.Key) counts {
	t.Helper()
	totals := counts{}
	for _, p := range m.collect(t)[instrument] {
		values := make([]string, len(keys))
		for i, key := range keys {
			values[i] = "-"
			if value, ok := p.attributes.Value(key); ok {
				values[i] = value.AsString()
			}
		}
		totals[strings.Join(values, " ")] += p.value
	}
	return totals
}

type counts = map[string]int64

func inState(state string) counts {
	all := counts{"closed": 0, "open": 0, "half_open": 0, "isolated": 0}
	all[state] = 1
	return all
}
