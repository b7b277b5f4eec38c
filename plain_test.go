package steady_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

// These stacks have nothing to time, so their first attempts take the short way.

func TestPlainRetryIsTheOnlyOneThatRetries(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.Script(httptestutil.Status(http.StatusServiceUnavailable))
		s.client.Transport = strategies.Retry{MaxRetries: 1}.Wrap(steady.DefaultOptions().Breaker.Wrap(s.transport))
		assert.Equal(t, http.StatusServiceUnavailable, s.get().status)
		assert.Equal(t, 2, s.hits())
	})
}

func TestPlainContextsPrintNothingOfTheCall(t *testing.T) {
	for _, layer := range []steady.Layer{strategies.Retry{MaxRetries: 1}, strategies.Hedge{MaxHedges: 1}} {
		var printed string
		client := &http.Client{Transport: layer.Wrap(cannedBase(func(req *http.Request) (int, error) {
			printed = fmt.Sprintf("%+v", req.Context())
			return http.StatusOK, nil
		}))}
		require.NoError(t, get(t.Context(), client, "http://api.test/?token=secret").err)
		assert.Equal(t, "steady attempt", printed)
	}
}

func TestPlainLayersDoNotHideATimeoutFromABreakerBeneath(t *testing.T) {
	cancelling := strategies.LayerFunc(func(next http.RoundTripper) http.RoundTripper {
		return httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			ctx, cancel := context.WithCancel(req.Context())
			defer cancel()
			return next.RoundTrip(req.WithContext(ctx))
		})
	})
	for _, between := range []steady.Layer{strategies.Hedge{MaxHedges: 1, Delay: time.Minute}, strategies.Retry{MaxRetries: 1}, cancelling} {
		synctest.Test(t, func(t *testing.T) {
			breaker := strategies.Breaker{ConsecutiveFailures: 1, BreakDuration: time.Hour}.Wrap(modelScript(modelAnswer{after: time.Hour}))
			client := &http.Client{Transport: strategies.AttemptTimeout{Duration: 5 * time.Second}.Wrap(between.Wrap(breaker))}
			require.ErrorIs(t, get(t.Context(), client, "http://api.test/").err, steady.ErrAttemptTimeout)
			require.ErrorIs(t, get(t.Context(), client, "http://api.test/").err, steady.ErrCircuitOpen)
		})
	}
}

func TestPlainLayerCountsItsOwnResends(t *testing.T) {
	var counts []int
	base := cannedBase(func(req *http.Request) (int, error) {
		counts = append(counts, strategies.ResendCount(req.Context()))
		return http.StatusServiceUnavailable, nil
	})
	client := &http.Client{Transport: strategies.Retry{MaxRetries: 2}.Wrap(strategies.Concurrency{Limit: 1}.Wrap(base))}
	require.NoError(t, get(t.Context(), client, "http://api.test/").err)
	assert.Equal(t, []int{0, 0, 0}, counts)
}

func TestPlainResumeLeavesTheReportAlone(t *testing.T) {
	base := httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		resp := &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Etag": {`"v1"`}}, ContentLength: 4}
		resp.Body = io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))
		if req.Header.Get("Range") != "" {
			resp.StatusCode, resp.Body = http.StatusPartialContent, io.NopCloser(strings.NewReader("rest"))
			resp.Header.Set("Content-Range", "bytes 0-3/4")
		}
		return resp, nil
	})
	client := &http.Client{Transport: strategies.Resume{MaxResumes: 1}.Wrap(strategies.Retry{MaxRetries: 1}.Wrap(base))}
	ctx, report := withReportOf(t)
	assert.Equal(t, "rest", get(ctx, client, "http://api.test/").body)
	assert.Equal(t, http.StatusOK, report.Events[0].Status)
}

func TestPlainWriteIsRepeatedWithAFreshBody(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.Script(statusScript(http.StatusServiceUnavailable, http.StatusOK)...)
		s.compose(strategies.Retry{MaxRetries: 1, Writes: steady.WritesAlways})
		assert.Equal(t, http.StatusOK, s.do(http.MethodPut, strings.NewReader("payload")).status)
		require.Len(t, s.Requests(), 2)
		for _, req := range s.Requests() {
			assert.Equal(t, "payload", string(req.Body))
		}
	})
}

func TestPlainHedgeCancelsItsFirstAttempt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var first context.Context
		host := modelScript(modelAnswer{after: time.Hour}, modelAnswer{})
		client := &http.Client{Transport: strategies.Hedge{MaxHedges: 1, Delay: time.Second}.Wrap(
			httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
				if strategies.ResendCount(req.Context()) == 0 {
					first = req.Context()
				}
				return host.RoundTrip(req)
			}))}
		assert.Equal(t, time.Second, get(t.Context(), client, "http://api.test/").took)
		synctest.Wait()
		assert.ErrorIs(t, first.Err(), context.Canceled)
	})
}

func TestPlainDoNeverReturnsAnotherCallsValue(t *testing.T) {
	transport, err := steady.Compose(func(o *steady.Options) []steady.Layer { return []steady.Layer{o.Breaker} })
	require.NoError(t, err)
	require.NoError(t, transport.Breakers().Isolate("isolated"))
	for range 100 {
		value, err := steady.Do(t.Context(), transport, databaseBusy, "db", queryFailing())
		require.NoError(t, err)
		assert.Equal(t, 1, value)

		value, err = steady.Do(t.Context(), transport, databaseBusy, "db", queryFailing(errNoSuchRow))
		require.ErrorIs(t, err, errNoSuchRow)
		assert.Zero(t, value)

		value, err = steady.Do(t.Context(), transport, databaseBusy, "isolated", queryFailing())
		require.ErrorIs(t, err, steady.ErrCircuitOpen)
		assert.Zero(t, value)

		name, err := steady.Do(t.Context(), transport, databaseBusy, "db", func(context.Context) (string, error) { return "name", nil })
		require.NoError(t, err)
		assert.Equal(t, "name", name)
	}
}
