package telemetry_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/telemetry"
)

func ExampleMetrics() {
	reader := sdkmetric.NewManualReader() // in a service, an exporter
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	transport, err := steady.NewStandardTransport(steady.WithName("inventory"), telemetry.Metrics(provider))
	if err != nil {
		panic(err)
	}
	defer transport.Close()

	if err := transport.Breakers().Isolate("https://inventory.example"); err != nil {
		panic(err)
	}

	var data metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &data); err != nil {
		panic(err)
	}
	for _, m := range data.ScopeMetrics[0].Metrics {
		gauge, _ := m.Data.(metricdata.Gauge[int64])
		for _, point := range gauge.DataPoints {
			state, _ := point.Attributes.Value("state")
			fmt.Println(m.Name, state.AsString(), point.Value)
		}
	}
	// Unordered output:
	// steady.breaker.state closed 0
	// steady.breaker.state open 0
	// steady.breaker.state half_open 0
	// steady.breaker.state isolated 1
}

func ExampleSpans() {
	server := httptestutil.NewServer(httptestutil.Config{}, httptestutil.Status(503), httptestutil.Status(200))
	defer server.Close()
	transport, err := steady.NewStandardTransport(telemetry.Spans(), func(o *steady.Options) { o.Retry.Delay = time.Millisecond })
	if err != nil {
		panic(err)
	}
	defer transport.Close()

	recorder := tracetest.NewSpanRecorder() // in a service, an exporter
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("shop")
	ctx, span := tracer.Start(context.Background(), "checkout")
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
	if resp, err := transport.RoundTrip(req); err == nil {
		resp.Body.Close()
	}
	span.End()

	for _, event := range recorder.Ended()[0].Events() {
		fmt.Println(event.Name)
	}
	// Output:
	// steady.attempt
	// steady.retry
	// steady.attempt
	// steady.done
}

func ExampleLog() {
	server := httptestutil.NewServer(httptestutil.Config{InMemory: true, TLS: true})
	defer server.Close()
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{
		ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
			if a.Key == slog.TimeKey {
				return slog.Attr{}
			}
			return a
		},
	}))
	transport, err := steady.NewStandardTransport(steady.WithName("inventory"), steady.WithBase(server.Transport()), telemetry.Log(logger))
	if err != nil {
		panic(err)
	}
	defer transport.Close()

	transport.Breakers().IsolateAll()
	client := &http.Client{Transport: transport}
	for range 1000 {
		if resp, err := client.Get("https://inventory.example/items"); err == nil {
			resp.Body.Close()
		}
	}
	// Output:
	// level=WARN msg="steady: call refused" client=inventory key=https://inventory.example:443 method=GET reason=circuit_open
}
