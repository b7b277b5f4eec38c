package steady_test

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func rateLimited(limit strategies.RateLimit) steady.Option {
	return func(o *steady.Options) { o.RateLimit = limit }
}

func requireRateRefusal(t *testing.T, r reply, wait time.Duration, option string) {
	t.Helper()
	var refused *steady.RefusedError
	require.ErrorAs(t, r.err, &refused)
	require.ErrorIs(t, r.err, steady.ErrRateLimit)
	assert.Equal(t, wait, refused.RetryAfter)
	assert.ErrorContains(t, refused, option)
	assert.Zero(t, r.took)
}

func TestRateLimitPacesAfterItsBurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := modelByHost(nil)
		traffic := newModelTraffic(t, host, rateLimited(strategies.RateLimit{PerSecond: 1, Burst: 2}))
		traffic.burst(4)
		traffic.calls.Wait()
		assert.Equal(t, []time.Duration{0, 0, time.Second, 2 * time.Second}, host.times())
	})
}

func TestRateLimitIsPerHostOrPerClientAndSurvivesDerive(t *testing.T) {
	for perClient, wait := range map[bool]time.Duration{false: 0, true: time.Second} {
		synctest.Test(t, func(t *testing.T) {
			client, transport := newClient(t, modelByHost(nil), rateLimited(strategies.RateLimit{PerSecond: 1, PerClient: perClient}))
			get(t.Context(), client, "http://a.test")
			assert.Equal(t, wait, get(t.Context(), client, "http://b.test").took)
			derived, err := transport.Derive(func(o *steady.Options) { o.RateLimit.PerSecond = 4 })
			require.NoError(t, err)
			assert.Equal(t, time.Second/4, get(t.Context(), &http.Client{Transport: derived}, "http://b.test").took)
		})
	}
}

func TestRateLimitTakesATokenForEachAttempt(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Status(503), httptestutil.Respond(302, "", "Location", "/next"), httptestutil.Status(200))
		client, _ := newClient(t, checkedBase(t, server), exactRetriesEachSecond, rateLimited(strategies.RateLimit{PerSecond: 0.25}))
		ctx, report := withReportOf(t)
		assert.Equal(t, 8*time.Second, get(ctx, client, server.URL).took)
		assert.Equal(t, 8*time.Second, report.Waited)
		assert.Len(t, reportedOfKind(report, strategies.EventWait), 2)
	})
}

func TestRateLimitRefusesAtOnceWhatCannotWait(t *testing.T) {
	for name, c := range map[string]struct{ maxWait, total, deadline time.Duration }{
		"MaxWait": {time.Second, 0, time.Hour}, "TotalTimeout": {0, 4 * time.Second, time.Hour}, "deadline": {0, 0, time.Second},
	} {
		inBubbleNamed(t, name, func(t *testing.T) {
			client, _ := newClient(t, modelByHost(nil), rateLimited(strategies.RateLimit{PerSecond: 0.25, MaxWait: c.maxWait}),
				func(o *steady.Options) { o.TotalTimeout = c.total })
			ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
			defer cancel()
			assert.Equal(t, 200, get(ctx, client, "http://a.test").status)
			for range 3 { // a refusal spends nothing
				requireRateRefusal(t, get(ctx, client, "http://a.test"), 4*time.Second, "RateLimit.PerSecond")
			}
		})
	}
}

func TestRateLimitGivesBackTheTokenOfACancelledWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newClient(t, modelByHost(nil), rateLimited(strategies.RateLimit{PerSecond: 0.25}))
		get(t.Context(), client, "http://a.test")
		reporting, report := withReportOf(t)
		ctx, cancel := context.WithCancel(reporting)
		time.AfterFunc(time.Second, cancel)
		require.ErrorIs(t, get(ctx, client, "http://a.test").err, context.Canceled)
		assert.Equal(t, time.Second, report.Waited)
		assert.Equal(t, 3*time.Second, get(t.Context(), client, "http://a.test").took)
	})
}

func TestRateLimitSpendsNothingOnAnOpenCircuit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, transport := newClient(t, modelByHost(nil), rateLimited(strategies.RateLimit{PerSecond: 1}))
		transport.Breakers().IsolateAll()
		require.ErrorIs(t, get(t.Context(), client, "http://a.test").err, steady.ErrCircuitOpen)
		transport.Breakers().ResetAll()
		assert.Zero(t, get(t.Context(), client, "http://a.test").took)
	})
}

func throttledFor(seconds string) modelAnswer {
	return modelAnswer{status: 429, header: http.Header{"Retry-After": {seconds}}}
}

func TestSharedPauseHoldsOthersBackAndReleasesThemGradually(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := modelScript(throttledFor("3600"), modelAnswer{})
		traffic := newModelTraffic(t, host, singleAttempt, rateLimited(strategies.RateLimit{SharedPause: 4 * time.Second}))
		get(t.Context(), traffic.client, traffic.url)
		assert.Zero(t, get(t.Context(), traffic.client, "http://b.test").took, "another key")
		hurried, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		requireRateRefusal(t, get(hurried, traffic.client, traffic.url), 4*time.Second, "RateLimit.SharedPause")

		traffic.burst(100)
		traffic.calls.Wait()
		first, last := slices.Min(traffic.took), slices.Max(traffic.took)
		assert.GreaterOrEqual(t, first, 4*time.Second)
		assert.LessOrEqual(t, last, 6*time.Second)
		assert.Greater(t, last-first, time.Second)
	})
}

func TestRateLimitHoldsAsAPauseOrAQuotaEnds(t *testing.T) {
	spent := modelAnswer{header: http.Header{"Ratelimit": {`"q";r=0;t=2`}}}
	for name, first := range map[string]modelAnswer{"pause": throttledFor("2"), "quota": spent} {
		inBubbleNamed(t, name, func(t *testing.T) {
			host := modelScript(first, modelAnswer{})
			traffic := newModelTraffic(t, host, singleAttempt, rateLimited(strategies.RateLimit{PerSecond: 10, SharedPause: time.Minute, FollowHeaders: true}))
			traffic.burst(30)
			traffic.calls.Wait()
			times := host.times()
			require.Len(t, times, 30)
			for i := range times[1:] {
				assert.GreaterOrEqual(t, times[i+1]-times[i], 99*time.Millisecond)
			}
		})
	}
}

func TestFollowHeadersTreatsASpentQuotaAsThrottling(t *testing.T) {
	for name, c := range map[string]struct {
		follow    bool
		remaining string
		status    int
		took      time.Duration
	}{"spent": {true, "0", 200, 7 * time.Second}, "forbidden": {true, "5", 403, 0}, "not asked to": {false, "0", 403, 0}} {
		t.Run(name, func(t *testing.T) {
			onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
				server.Script(httptestutil.Respond(403, "no", "X-RateLimit-Remaining", c.remaining, "X-RateLimit-Reset", "7"), httptestutil.Status(200))
				client, transport := newClient(t, checkedBase(t, server), exactRetriesEachSecond, rateLimited(strategies.RateLimit{FollowHeaders: c.follow}))
				r := get(t.Context(), client, server.URL)
				assert.Equal(t, c.status, r.status)
				assert.Equal(t, c.took, r.took)
				assert.Zero(t, transport.Breakers().List()[0].Failures)
			})
		})
	}
}

func TestFollowHeadersBelievesAReportForAnHourAtMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host := modelScript(modelAnswer{header: http.Header{"Ratelimit": {`"q";r=0;t=99999999`}}}, modelAnswer{after: time.Second})
		traffic := newModelTraffic(t, host, rateLimited(strategies.RateLimit{FollowHeaders: true}))
		get(t.Context(), traffic.client, traffic.url)
		requireRateRefusal(t, get(t.Context(), traffic.client, traffic.url), time.Hour, "RateLimit.FollowHeaders")
		time.Sleep(time.Hour)
		get(t.Context(), traffic.client, traffic.url)
		traffic.burst(50)
		traffic.calls.Wait()
		assert.Equal(t, time.Second, slices.Max(traffic.took), "the server no longer has a quota")
	})
}

func TestFollowHeadersPassesOnThePlacesOfCancelledCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newClient(t, modelScript(modelAnswer{header: http.Header{"Ratelimit": {`"q";r=0;t=5`}}}), rateLimited(strategies.RateLimit{FollowHeaders: true}))
		get(t.Context(), client, "http://a.test")
		for _, patience := range []time.Duration{2 * time.Second, time.Second} {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(patience, cancel)
			go get(ctx, client, "http://a.test")
			synctest.Wait()
		}
		assert.Equal(t, 5*time.Second, get(t.Context(), client, "http://a.test").took)
	})
}
