package integration_test

import (
	"bytes"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/telemetry"
)

type tracing struct {
	*tracetest.SpanRecorder
	provider *sdktrace.TracerProvider
}

func newTracing() tracing {
	recorder := tracetest.NewSpanRecorder()
	return tracing{recorder, sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))}
}

func (r tracing) wrap(next http.RoundTripper) http.RoundTripper {
	return otelhttp.NewTransport(next, otelhttp.WithTracerProvider(r.provider), otelhttp.WithPropagators(propagation.TraceContext{}))
}

func (r tracing) beneath(server *httptestutil.Server) steady.Option {
	return steady.WithBase(r.wrap(telemetry.ResendCount(baseOf(server))))
}

// each waits until every span has ended, and returns an attribute of each, in the order of their starts.
func (r tracing) each(t *testing.T, key string) (values []string) {
	t.Helper()
	eventually(t, "every span ends", func() bool { return len(r.Ended()) == len(r.Started()) })
	for _, span := range r.Started() {
		value := ""
		for _, attribute := range span.Attributes() {
			if string(attribute.Key) == key {
				value = attribute.Value.String()
			}
		}
		values = append(values, value)
	}
	return values
}

const resendCount = "http.request.resend_count"

func TestOtelhttpGivesEachAttemptItsOwnSpan(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		server := serve(t, config,
			unavailable(), httptestutil.Hang(), httptestutil.Respond(http.StatusFound, "", "Location", "/moved"),
			unavailable(), httptestutil.Status(http.StatusNoContent))
		spans := newTracing()
		p := newProbe(t, spans.beneath(server), telemetry.Spans(), func(o *steady.Options) { o.AttemptTimeout = ample })

		req := get(t, server.URL)
		ctx, caller := spans.provider.Tracer("test").Start(req.Context(), "caller")
		mustFetch(t, p.client, req.WithContext(ctx))
		caller.End()

		require.Equal(t, []string{"", "1", "2", "3", "4"}, spans.each(t, resendCount)[1:])
		assert.Equal(t, []string{"503", "", "302", "503", "204"}, spans.each(t, "http.response.status_code")[1:])
		sent := headerOfEach(server, "Traceparent")
		for i, span := range spans.Started()[1:] {
			assert.Equal(t, caller.SpanContext().SpanID(), span.Parent().SpanID())
			assert.Contains(t, sent[i], span.SpanContext().SpanID().String())
		}
		assert.Equal(t, codes.Error, spans.Started()[2].Status().Code)
		retries := 0
		for _, event := range spans.Started()[0].Events() {
			if event.Name == "steady.retry" {
				retries++
			}
		}
		assert.Equal(t, 3, retries)
		assert.Empty(t, req.Header)
	})
}

func TestOtelhttpEndsTheSpanOfAHedgeThatLost(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		server, spans := serve(t, config, httptestutil.Hang(), httptestutil.Status(http.StatusOK)), newTracing()
		p := newProbe(t, spans.beneath(server), func(o *steady.Options) { o.Hedge.MaxHedges, o.Hedge.Delay = 1, brief })

		mustFetch(t, p.client, get(t, server.URL))
		assert.ElementsMatch(t, []string{"", "1"}, spans.each(t, resendCount))
		assert.ElementsMatch(t, []string{"", "200"}, spans.each(t, "http.response.status_code"))
	})
}

func TestOtelhttpSeesTheRestOfAResumedBody(t *testing.T) {
	t.Parallel()
	content := noise(1, 1<<20)
	server, spans := serve(t, http1, cutObject(content), wholeObject(content)), newTracing()

	got := mustFetch(t, newProbe(t, spans.beneath(server), resuming).client, get(t, server.URL))
	assert.Equal(t, digest(content), digest(got.body))
	assert.Equal(t, []string{"200", "206"}, spans.each(t, "http.response.status_code"))
}

func TestOtelhttpBeneathKeepsUploadsAndTheProofThatOneWasUnsent(t *testing.T) {
	t.Parallel()
	content, spans := noise(1, 1<<20), newTracing()
	server, proxy, base := behindToxiproxy(t, http2, nil)
	server.Script(answerDigest)
	proxy.add("reset_peer", nil)
	p := newProbe(t, steady.WithBase(spans.wrap(telemetry.ResendCount(base))), proxy.healedByRetry,
		func(o *steady.Options) { o.Retry.Writes = steady.WritesUnsent })

	got := mustFetch(t, p.client, request(t, http.MethodPost, proxy.url, bytes.NewReader(content)))
	assert.Equal(t, digest(content), string(got.body))
	assert.Equal(t, []string{"", "1"}, spans.each(t, resendCount))
}

func TestOtelhttpOnTopSeesOneCallAndKeepsOurErrors(t *testing.T) {
	t.Parallel()
	server, spans := serve(t, http1, unavailable()), newTracing()
	client := &http.Client{Transport: spans.wrap(newProbe(t, openingAfter(4)))}

	mustFetch(t, client, get(t, server.URL))
	_, err := fetch(client, get(t, server.URL))
	assert.ErrorIs(t, err, steady.ErrCircuitOpen)
	assert.Len(t, server.Requests(), 4)
	assert.Equal(t, []string{"503", ""}, spans.each(t, "http.response.status_code"))
}
