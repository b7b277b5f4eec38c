package telemetry

import (
	"context"
	"log/slog"
	"net/http"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/strategies"
)

// Spans adds what happens to a call as events, such as "steady.retry", to the
// span in the request's context. A call that simply succeeds adds none. The span
// is the caller's, so its status and attributes are left alone.
func Spans() steady.Option { return steady.WithObserver(addSpanEvent) }

func addSpanEvent(ctx context.Context, e steady.Event) {
	firstAndHealthy := e.Kind == strategies.EventAttempt && e.Attempt == 1 && e.Verdict == classify.Healthy
	if firstAndHealthy || e.Outcome == strategies.OutcomeSuccess {
		return
	}
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	all := fields(&e)
	attributes := make([]attribute.KeyValue, len(all))
	for i, field := range all {
		switch field.Value.Kind() {
		case slog.KindInt64:
			attributes[i] = attribute.Int64(field.Key, field.Value.Int64())
		case slog.KindDuration:
			attributes[i] = attribute.Float64(field.Key, field.Value.Duration().Seconds())
		default:
			attributes[i] = attribute.String(field.Key, field.Value.String())
		}
	}
	span.AddEvent("steady."+string(e.Kind), trace.WithAttributes(attributes...))
}

// ResendCount sets http.request.resend_count on the span of each request that a
// call sends after its first: retries, hedges and redirects. It goes beneath the
// RoundTripper that starts those spans:
//
//	steady.WithBase(otelhttp.NewTransport(telemetry.ResendCount(base)))
//
// A nil next means [http.DefaultTransport].
func ResendCount(next http.RoundTripper) http.RoundTripper {
	if next == nil {
		next = http.DefaultTransport
	}
	return &resendCounter{next}
}

type resendCounter struct{ next http.RoundTripper }

func (r *resendCounter) RoundTrip(req *http.Request) (*http.Response, error) {
	if count := strategies.ResendCount(req.Context()); count > 0 {
		trace.SpanFromContext(req.Context()).SetAttributes(attribute.Int("http.request.resend_count", count))
	}
	return r.next.RoundTrip(req)
}

func (r *resendCounter) CloseIdleConnections() {
	(&http.Client{Transport: r.next}).CloseIdleConnections()
}
