package steady_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

type fallbackFunc = func(*http.Request, *http.Response, error) (*http.Response, error)

func fallingBackTo(f fallbackFunc) steady.Option {
	return func(o *steady.Options) { o.Fallback.Func = f }
}

func spareAnswer(*http.Request, *http.Response, error) (*http.Response, error) {
	return &http.Response{Body: io.NopCloser(strings.NewReader("spare"))}, nil
}

func TestFallbackAnswersFinalFailuresAndRefusals(t *testing.T) {
	for name, c := range map[string]struct {
		step    http.Handler
		isolate bool
		reason  strategies.Reason // empty if it must not answer
	}{
		"503":          {httptestutil.Status(503), false, strategies.ReasonStatus},
		"reset":        {httptestutil.Reset(), false, strategies.ReasonError},
		"timeout":      {httptestutil.Hang(), false, strategies.ReasonTotalTimeout},
		"open circuit": {httptestutil.Status(200), true, strategies.ReasonCircuitOpen},
		"404":          {step: httptestutil.Status(404)},
		"bare 429":     {step: httptestutil.Status(429)},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
				server.Script(c.step)
				client, transport := newClient(t, checkedBase(t, server), exactRetriesEachSecond, fallingBackTo(spareAnswer))
				if c.isolate {
					transport.Breakers().IsolateAll()
				}
				ctx, report := withReportOf(t)
				r := get(ctx, client, server.URL)
				require.NoError(t, r.err)
				require.Equal(t, c.reason != "", steady.IsFallback(r.resp))
				if c.reason == "" {
					return
				}
				assert.Equal(t, []string{"spare", "200 OK", "HTTP/1.1"}, []string{r.body, r.resp.Status, r.resp.Proto})
				assert.EqualValues(t, 5, r.resp.ContentLength)
				assert.Equal(t, ctx, r.resp.Request.Context())
				assert.Equal(t, strategies.OutcomeFallback, report.Outcome)
				require.Len(t, reportedOfKind(report, strategies.EventFallback), 1)
				assert.Equal(t, c.reason, reportedOfKind(report, strategies.EventFallback)[0].Reason)
			})
		})
	}
}

func TestFallbackNeverAnswersACallerWhoGaveUp(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Hang())
		client, _ := newClient(t, checkedBase(t, server), fallingBackTo(spareAnswer))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(2*time.Second, cancel)
		require.ErrorIs(t, get(ctx, client, server.URL).err, context.Canceled)
		ctx, cancel = context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		require.ErrorIs(t, get(ctx, client, server.URL).err, context.DeadlineExceeded)
	})
}

func TestFallbackPassesOnOrReplacesTheResponse(t *testing.T) {
	errOwn := errors.New("own")
	for name, c := range map[string]struct {
		change func(*http.Response) (*http.Response, error)
		body   string
		marked bool
		err    error
	}{
		"passed on": {change: func(r *http.Response) (*http.Response, error) { return r, nil }, body: "status 503"},
		"nothing":   {change: func(*http.Response) (*http.Response, error) { return nil, nil }, body: "status 503"},
		"peeked":    {change: func(r *http.Response) (*http.Response, error) { classify.Peek(r, 3); return r, nil }, body: "status 503"},
		"an error":  {change: func(*http.Response) (*http.Response, error) { return nil, errOwn }, err: errOwn},
		"both":      {change: func(r *http.Response) (*http.Response, error) { return r, errOwn }, err: errOwn},
		"no body":   {change: func(*http.Response) (*http.Response, error) { return &http.Response{StatusCode: 204}, nil }, marked: true},
		"peeked and copied": {change: func(r *http.Response) (*http.Response, error) {
			classify.Peek(r, 3)
			return &http.Response{Body: r.Body}, nil
		}, body: "status 503", marked: true},
		"rewritten": {change: func(r *http.Response) (*http.Response, error) {
			r.Body = io.NopCloser(strings.NewReader("ok"))
			return r, nil
		}, body: "ok", marked: true},
		"rewritten as a stream": {change: func(r *http.Response) (*http.Response, error) {
			r.StatusCode, r.Body = 200, io.NopCloser(io.MultiReader(strings.NewReader("was "), r.Body))
			return r, nil
		}, body: "was status 503", marked: true},
	} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
				server.Script(httptestutil.Status(503))
				client, _ := newClient(t, checkedBase(t, server), singleAttempt,
					fallingBackTo(func(_ *http.Request, resp *http.Response, _ error) (*http.Response, error) { return c.change(resp) }))
				r := get(t.Context(), client, server.URL)
				require.ErrorIs(t, r.err, c.err)
				assert.Equal(t, c.body, r.body)
				assert.Equal(t, c.marked, steady.IsFallback(r.resp))
				if c.err == nil {
					assert.Contains(t, []int64{-1, int64(len(c.body))}, r.resp.ContentLength)
				}
			})
		})
	}
}

func TestFallbackThatPanicsLeavesNothingOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newClient(t, httptestutil.CheckBodies(t, modelScript(modelAnswer{status: 503})), singleAttempt,
			fallingBackTo(func(*http.Request, *http.Response, error) (*http.Response, error) { panic("boom") }))
		assert.Panics(t, func() { get(t.Context(), client, "http://a.test") })
	})
}

func TestFallbackToHeadHasNoBody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newClient(t, modelScript(modelAnswer{status: 503}), fallingBackTo(spareAnswer))
		r := send(client, newRequest(t.Context(), http.MethodHead, "http://a.test", nil))
		assert.Equal(t, 200, r.status)
		assert.Empty(t, r.body)
	})
}

func keepingLastGood(t *testing.T, options strategies.LastGoodOptions) steady.Option {
	lastGood, err := strategies.NewLastGood(options)
	require.NoError(t, err)
	return func(o *steady.Options) { o.Fallback.LastGood, o.Retry.MaxRetries = lastGood, 0 }
}

func TestLastGoodServesWhatWasReadWhole(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, _ := newClient(t, checkedBase(t, server), fallingBackTo(spareAnswer),
			keepingLastGood(t, strategies.LastGoodOptions{MaxBytes: 1 << 20, MaxAge: time.Hour, Public: true}))
		server.Script(httptestutil.Respond(200, "sunny", "Set-Cookie", "session=1"), httptestutil.Truncate("cloudy", 3), httptestutil.Respond(200, "unread"), httptestutil.Status(503))
		assert.False(t, steady.IsFallback(get(t.Context(), client, server.URL).resp))
		require.Error(t, get(t.Context(), client, server.URL).err)
		resp, err := client.Get(server.URL)
		require.NoError(t, err)
		resp.Body.Close()

		time.Sleep(time.Minute)
		r := get(t.Context(), client, server.URL)
		assert.Equal(t, []string{"sunny", "60", ""}, []string{r.body, r.resp.Header.Get("Age"), r.resp.Header.Get("Set-Cookie")})
		assert.True(t, steady.IsFallback(r.resp))
		assert.Equal(t, "spare", get(t.Context(), client, server.URL+"?other").body)
		assert.Equal(t, "spare", send(client, newRequest(t.Context(), http.MethodPost, server.URL, nil)).body)
		time.Sleep(time.Hour)
		assert.Equal(t, "spare", get(t.Context(), client, server.URL).body)
	})
}

func TestLastGoodKeepsUsersApartWhoseCredentialsAreAddedBeneathIt(t *testing.T) {
	type userKey struct{}
	userOf := func(r *http.Request) string { return r.Context().Value(userKey{}).(string) }
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, _ := newClient(t, checkedBase(t, server), keepingLastGood(t, strategies.LastGoodOptions{MaxBytes: 1 << 20, Partition: userOf}),
			func(o *steady.Options) {
				o.Prepare = func(r *http.Request) error { r.Header.Set("Authorization", userOf(r)); return nil }
			})
		as := func(user string) string {
			return get(context.WithValue(t.Context(), userKey{}, user), client, server.URL).body
		}
		server.Script(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "for "+r.Header.Get("Authorization")) }))
		as("one")
		as("two")
		as("")
		server.Script(httptestutil.Status(503))
		assert.Equal(t, []string{"for one", "for two", "status 503", "status 503"}, []string{as("one"), as("two"), as("three"), as("")})
	})
}

func TestLastGoodNeedsToKnowWhoMaySeeWhat(t *testing.T) {
	_, err := strategies.NewLastGood(strategies.LastGoodOptions{MaxAge: -1})
	for _, field := range []string{"MaxBytes", "MaxAge", "Partition"} {
		require.ErrorContains(t, err, "LastGood."+field)
	}
	_, err = strategies.NewLastGood(strategies.LastGoodOptions{MaxBytes: 1, Public: true, Partition: func(*http.Request) string { return "" }})
	require.ErrorContains(t, err, "not both")
	_, err = steady.NewStandardTransport(func(o *steady.Options) { o.Fallback.LastGood = new(strategies.LastGood) })
	require.ErrorContains(t, err, "NewLastGood")
}
