// Quickstart calls a flaky server on loopback, and tells what the transport does about it.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
	"github.com/steady-http/steady/telemetry"
)

func main() {
	server := httptestutil.NewServer(httptestutil.Config{})
	err := run(os.Stdout, server)
	server.Close()
	if err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, server *httptestutil.Server, extra ...steady.Option) error {
	s := &story{out: out, server: server, metrics: sdkmetric.NewManualReader()}

	// No option is required. These add a gauge and the narration, and keep the story short.
	transport, err := steady.NewStandardTransport(append(extra,
		steady.WithName("inventory"),
		telemetry.Metrics(sdkmetric.NewMeterProvider(sdkmetric.WithReader(s.metrics))),
		steady.WithObserver(s.narrate),
		func(o *steady.Options) {
			o.Retry.Delay = 100 * time.Millisecond
			o.Breaker.ConsecutiveFailures = 3
			o.Breaker.BreakDuration = time.Second
		},
	)...)
	if err != nil {
		return err
	}
	defer transport.Close()
	s.client = &http.Client{Transport: transport}

	s.scene("1. The server fails twice. Retries recover.",
		httptestutil.Status(503), httptestutil.Status(502), httptestutil.Status(200))
	s.call("GET", "/items")

	s.scene("2. The server says Retry-After: 1. The retry waits that long.",
		httptestutil.RetryAfter(429, time.Second), httptestutil.Status(200))
	s.call("GET", "/items")

	s.scene("3. A POST fails. It may have had its effect, so it is not repeated.", httptestutil.Status(503))
	s.call("POST", "/orders")

	s.scene("4. The server stays down. The breaker opens, and calls fail at once.", httptestutil.Status(503))
	s.call("GET", "/items")
	retryAfter := s.call("GET", "/items")
	s.showGauge()

	s.scene("5. The server is back. After the break, one probe closes the breaker.", httptestutil.Status(200))
	time.Sleep(retryAfter)
	s.call("GET", "/items")
	s.showGauge()
	return s.err
}

type story struct {
	out     io.Writer
	server  *httptestutil.Server
	client  *http.Client
	metrics *sdkmetric.ManualReader
	err     error // what went otherwise than scripted
}

func (s *story) scene(title string, script ...http.Handler) {
	fmt.Fprintf(s.out, "\n%s\n", title)
	s.server.Script(script...)
}

// call makes one call. If it is refused, it returns when to try again.
func (s *story) call(method, path string) (retryAfter time.Duration) {
	fmt.Fprintf(s.out, "   %s %s\n", method, path)
	before := len(s.server.Requests())
	req, err := http.NewRequest(method, s.server.URL+path, nil)
	if err != nil {
		s.err = errors.Join(s.err, err)
		return 0
	}

	var result string
	resp, err := s.client.Do(req)
	if refused, ok := errors.AsType[*steady.RefusedError](err); ok {
		result, retryAfter = "refused: "+string(refused.Reason), refused.RetryAfter
	} else if err != nil {
		result, s.err = err.Error(), errors.Join(s.err, err)
	} else {
		result = resp.Status
		resp.Body.Close()
	}
	fmt.Fprintf(s.out, "     => %s (requests sent: %d)\n", result, len(s.server.Requests())-before)
	return retryAfter
}

func (s *story) narrate(_ context.Context, e steady.Event) {
	switch e.Kind {
	case strategies.EventRetry:
		fmt.Fprintf(s.out, "     got %d, retrying in %v\n", e.Status, e.Duration.Round(10*time.Millisecond))
	case strategies.EventRetryWithheld:
		fmt.Fprintf(s.out, "     got %d, not retrying: %s\n", e.Status, e.Reason)
	case strategies.EventTransition:
		fmt.Fprintf(s.out, "     breaker: %s -> %s\n", e.From, e.To)
	}
}

// showGauge prints what an exporter would.
func (s *story) showGauge() {
	var data metricdata.ResourceMetrics
	s.err = errors.Join(s.err, s.metrics.Collect(context.Background(), &data))
	values := map[string]int64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			if gauge, ok := m.Data.(metricdata.Gauge[int64]); ok && m.Name == "steady.breaker.state" {
				for _, point := range gauge.DataPoints {
					state, _ := point.Attributes.Value("state")
					values[state.AsString()] = point.Value
				}
			}
		}
	}
	var series []string
	for _, state := range []string{"closed", "open", "half_open", "isolated"} {
		series = append(series, fmt.Sprintf("%s=%d", state, values[state]))
	}
	fmt.Fprintln(s.out, "   gauge steady.breaker.state:", strings.Join(series, " "))
}
