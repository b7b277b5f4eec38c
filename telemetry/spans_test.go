package telemetry_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/telemetry"
)

// traced runs fn in a span, and returns the spans that ended, with that one last.
func traced(fn func(context.Context, trace.Tracer)) []sdktrace.ReadOnlySpan {
	recorder := tracetest.NewSpanRecorder()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("test")
	ctx, span := tracer.Start(context.Background(), "caller")
	fn(ctx, tracer)
	synctest.Wait()
	span.End()
	return recorder.Ended()
}

func TestEachEventReachesTheCallersSpan(t *testing.T) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				spans := traced(func(ctx context.Context, _ trace.Tracer) {
					s.run(ctx, newTransport(t, s.options(t), telemetry.Spans()))
				})
				require.Len(t, spans, 1)
				var names []string
				for _, event := range spans[0].Events() {
					names = append(names, strings.TrimPrefix(event.Name, "steady."))
				}
				assert.Equal(t, s.spans, names)
				assert.Equal(t, codes.Unset, spans[0].Status().Code)
				assert.Empty(t, spans[0].Attributes())
			})
		})
	}
}

func TestSpanEventHasItsFieldsAndNoSecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spans := traced(func(ctx context.Context, _ trace.Tracer) {
			ctx = steady.PerRequest(ctx, steady.RequestOptions{Operation: "list\xff"})
			send(ctx, newTransport(t, telemetry.Spans()), "GET", "http://user:secret@api.test/503?token=secret")
		})
		retry := spans[0].Events()[1]
		assert.Equal(t, "steady.retry", retry.Name)
		assert.Equal(t, []attribute.KeyValue{
			attribute.String("client", "shop"), attribute.String("key", api), attribute.String("method", "GET"),
			attribute.String("operation", `"list\xff"`), attribute.Int("attempt", 1), attribute.Int("status", 503),
			attribute.String("reason", "status"), attribute.Float64("duration", 1),
		}, retry.Attributes)
	})
}

// spanPerRequest does what otelhttp.NewTransport does to the context.
func spanPerRequest(tracer trace.Tracer, next http.RoundTripper) http.RoundTripper {
	return httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		ctx, span := tracer.Start(req.Context(), "HTTP "+req.Method, trace.WithSpanKind(trace.SpanKindClient))
		defer span.End()
		return next.RoundTrip(req.Clone(ctx))
	})
}

func TestResendCountNumbersRetriesAndRedirects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spans := traced(func(ctx context.Context, tracer trace.Tracer) {
			server := script(t, httptestutil.Status(503), httptestutil.Respond(302, "", "Location", "/moved"), httptestutil.Status(200))
			send(ctx, newTransport(t, server, func(o *steady.Options) {
				o.Base = spanPerRequest(tracer, telemetry.ResendCount(o.Base))
			}), "GET", api)
		})
		require.Len(t, spans, 4)
		caller := spans[3]
		assert.Empty(t, caller.Attributes())
		assert.Empty(t, spans[0].Attributes())
		for i := 1; i <= 2; i++ {
			assert.Equal(t, []attribute.KeyValue{attribute.Int("http.request.resend_count", i)}, spans[i].Attributes())
			assert.Equal(t, caller.SpanContext(), spans[i].Parent())
		}
	})
}

func TestResendCountIsAProperLayer(t *testing.T) { httptestutil.TestLayer(t, telemetry.ResendCount) }

func TestResendCountDefaultsToTheDefaultTransport(t *testing.T) {
	server := httptestutil.NewServer(httptestutil.Config{})
	defer server.Close()
	get(telemetry.ResendCount(nil), server.URL)
	assert.Len(t, server.Requests(), 1)
}
