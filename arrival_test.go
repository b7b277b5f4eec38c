package steady_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func TestMayHaveArrivedThroughALayerThatGoesItsOwnWay(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Delay(time.Second, httptestutil.Reset()))
		layers := map[string]func(next http.RoundTripper, req *http.Request) (*http.Response, error){
			"another context": func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
				return next.RoundTrip(req.WithContext(context.Background()))
			},
			"another transport": func(_ http.RoundTripper, req *http.Request) (*http.Response, error) {
				return server.Transport().RoundTrip(req)
			},
			"does not wait": func(next http.RoundTripper, req *http.Request) (*http.Response, error) {
				go next.RoundTrip(req) //nolint:errcheck // abandoned
				time.Sleep(time.Millisecond)
				return nil, context.DeadlineExceeded
			},
		}
		for name, roundTrip := range layers {
			layer := strategies.LayerFunc(func(next http.RoundTripper) http.RoundTripper {
				return httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) { return roundTrip(next, req) })
			})
			transport, err := steady.Compose(func(o *steady.Options) []steady.Layer { return []steady.Layer{o.Retry, layer} }, steady.WithBase(server.Transport()))
			require.NoError(t, err)
			var report steady.Report
			require.Error(t, send(&http.Client{Transport: transport}, newWrite(steady.PerRequest(t.Context(), steady.RequestOptions{Report: &report}), server.URL)).err)
			assert.True(t, report.MayHaveArrived, name)
		}
	})
}

func TestReportAskedForInsideAnAttempt(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		inner, _ := newClient(t, server.Transport())
		var report steady.Report
		outer, _ := newClient(t, server.Transport(), func(o *steady.Options) {
			o.Prepare = func(r *http.Request) error {
				return send(inner, newWrite(steady.PerRequest(r.Context(), steady.RequestOptions{Report: &report}), server.URL)).err
			}
		})
		require.NoError(t, get(t.Context(), outer, server.URL).err)
		assert.True(t, report.MayHaveArrived)
	})
}

func TestBufferRetriesABodyThatEndsWithItsHeaders(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Respond(200, "", "Content-Length", "17"), httptestutil.Respond(200, bufferedJSON))
		client, _ := newClient(t, server.Transport(), buffering(100))
		assert.Equal(t, bufferedJSON, get(t.Context(), client, server.URL).body)
	})
}

func TestPanicAfterTheResponseClosesIt(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Stall(503, "busy"))
		options := []steady.Option{func(o *steady.Options) { o.Retry.DelayFunc = func(int) time.Duration { panic("delay") } }}
		for _, kind := range []strategies.EventKind{strategies.EventAttempt, strategies.EventRetry, strategies.EventRetryWithheld, strategies.EventDone} {
			options = append(options, steady.WithObserver(func(_ context.Context, e steady.Event) {
				if e.Kind == kind {
					panic(kind)
				}
			}))
		}
		for _, option := range options {
			client, transport := newClient(t, httptestutil.CheckBodies(t, server.Transport()), option,
				func(o *steady.Options) { o.Concurrency.HoldUntilBodyEnds = true })
			require.Panics(t, func() { get(t.Context(), client, server.URL) })
			inFlight, _ := transport.InFlight()
			assert.Zero(t, inFlight)
		}
	})
}
