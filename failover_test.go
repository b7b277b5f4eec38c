package steady_test

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func endpointsAt(urls ...string) steady.Option {
	return func(o *steady.Options) {
		o.Endpoints = nil
		for _, url := range urls {
			o.Endpoints = append(o.Endpoints, steady.Endpoint{URL: url})
		}
	}
}

var threeEndpoints = endpointsAt("http://a.test", "http://b.test", "http://c.test")

func TestFailoverRoutes(t *testing.T) {
	failing := map[string]modelAnswer{"a.test": {status: 503}, "b.test": {err: errors.New("refused")}, "c.test": {status: 503}, "other.test": {status: 503}, "a.test:81": {status: 503}}
	for name, c := range map[string]struct {
		option      steady.Option
		answers     map[string]modelAnswer
		method, url string
		visits      string
	}{
		"in order, whichever is addressed": {threeEndpoints, nil, "GET", "http://C.test:80/", "a.test"},
		"a retry goes to another":          {threeEndpoints, failing, "GET", "http://a.test/", "a.test b.test c.test a.test"},
		"a write that was sent stays":      {threeEndpoints, failing, "POST", "http://a.test/", "a.test"},
		"another host is left alone":       {threeEndpoints, failing, "GET", "http://other.test/", "other.test other.test other.test other.test"},
		"another port is left alone":       {threeEndpoints, failing, "POST", "http://a.test:81/", "a.test:81"},
		"https stays https":                {endpointsAt("http://a.test", "https://b.test", "https://c.test"), failing, "GET", "https://c.test/", "b.test c.test b.test c.test"},
		"a hedge goes to another": {
			func(o *steady.Options) { threeEndpoints(o); hedgeEachSecond(2)(o) },
			map[string]modelAnswer{"a.test": {after: time.Hour}, "b.test": {after: time.Hour}}, "GET", "http://a.test/", "a.test b.test c.test",
		},
	} {
		inBubbleNamed(t, name, func(t *testing.T) {
			host := modelByHost(c.answers)
			client, _ := newClient(t, httptestutil.CheckBodies(t, host), exactRetriesEachSecond, c.option)
			send(client, newRequest(t.Context(), c.method, c.url, nil))
			assert.Equal(t, c.visits, strings.Join(host.visits(), " "))
		})
	}
}

func TestFailoverSkipsAnOpenEndpointWithThePostIntact(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, transport := newClient(t, checkedBase(t, server), threeEndpoints, func(o *steady.Options) {
			o.Prepare = func(r *http.Request) error { r.Header.Set("Signed-For", r.URL.Host); return nil }
		})
		require.NoError(t, transport.Breakers().Isolate("http://a.test"))
		ctx, report := withReportOf(t)
		req := newRequest(ctx, http.MethodPost, "http://a.test/orders?x=1", strings.NewReader("payload"))
		req.GetBody = nil
		req.Header.Set("Authorization", "secret")

		r := send(client, req)
		assert.Equal(t, 200, r.status)
		assert.Zero(t, r.took)
		require.Len(t, server.Requests(), 1)
		got := server.Requests()[0]
		assert.Equal(t, []string{"b.test", "/orders?x=1", "payload", "secret", "b.test"},
			[]string{got.Host, got.URI, string(got.Body), got.Header.Get("Authorization"), got.Header.Get("Signed-For")})
		assert.Equal(t, []string{"a.test", "a.test", "a.test"}, []string{req.Host, req.URL.Host, r.resp.Request.URL.Host})
		require.Len(t, reportedOfKind(report, strategies.EventFailover), 1)
		assert.Equal(t, "http://b.test:80", reportedOfKind(report, strategies.EventFailover)[0].Key)
	})
}

func TestFailoverKeepsABreakerForEachEndpoint(t *testing.T) {
	for name, key := range map[string]func(*http.Request) string{"by host": nil, "by tenant": func(*http.Request) string { return "tenant" }} {
		inBubbleNamed(t, name, func(t *testing.T) {
			host := modelByHost(map[string]modelAnswer{"a.test": {status: 503}, "b.test": {status: 503}, "c.test": {status: 503}})
			client, transport := newClient(t, host, threeEndpoints, singleAttempt, func(o *steady.Options) {
				o.Key, o.Breaker.ConsecutiveFailures, o.Breaker.BreakDuration = key, 1, time.Minute
			})
			for range 3 {
				assert.Equal(t, 503, get(t.Context(), client, "http://a.test").status)
				time.Sleep(time.Second)
			}
			var refused *steady.RefusedError
			require.ErrorAs(t, get(t.Context(), client, "http://b.test").err, &refused)
			assert.Equal(t, 57*time.Second, refused.RetryAfter, "the soonest of the three")
			assert.Equal(t, []string{"a.test", "b.test", "c.test"}, host.visits())
			for _, breaker := range transport.Breakers().List() {
				assert.Zero(t, breaker.InFlight, breaker.Key)
			}
		})
	}
}

func TestFailoverMovesOnFromARateLimitAndReportsTheSoonestRefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, transport := newClient(t, modelByHost(nil), threeEndpoints, func(o *steady.Options) { o.RateLimit.PerSecond = 0.01 })
		require.NoError(t, transport.Breakers().Isolate("http://c.test"))
		assert.Equal(t, "a.test", get(t.Context(), client, "http://a.test").body)
		assert.Equal(t, "b.test", get(t.Context(), client, "http://a.test").body)
		assert.ErrorIs(t, get(t.Context(), client, "http://a.test").err, steady.ErrRateLimit)
	})
}

func TestFailoverSharesCallsByWeight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newClient(t, modelByHost(nil), func(o *steady.Options) {
			o.Endpoints = []steady.Endpoint{{URL: "http://standby.test"}, {URL: "http://a.test", Weight: 3}, {URL: "http://b.test", Weight: 1}}
		})
		served := map[string]int{}
		for range 2000 {
			served[get(t.Context(), client, "http://a.test").body]++
		}
		assert.Zero(t, served["standby.test"])
		assert.InDelta(t, 1500, served["a.test"], 130)
	})
}

func TestFailoverKeepsToAHealthyFirstEndpointAndReturnsToIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down := false
		host := newModelHost(func(req *http.Request, _ time.Duration, rng *rand.Rand) modelAnswer {
			if down && req.URL.Host == "a.test" {
				return modelAnswer{status: 503}
			}
			return modelAnswer{after: spreadAround(100*time.Millisecond, 0.5, rng)}
		})
		traffic := newModelTraffic(t, host, threeEndpoints)
		traffic.burst(300)
		traffic.offer(200, 2*time.Second)
		assert.Equal(t, []string{"a.test"}, slices.Compact(host.visits()))
		down = true
		traffic.offer(200, 2*time.Second)
		down = false
		traffic.offer(200, 2*time.Second)
		assert.Equal(t, "a.test", get(t.Context(), traffic.client, traffic.url).body)
		assert.Zero(t, traffic.failed)
	})
}

func TestFailoverFollowsRedirects(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(
			httptestutil.Respond(307, "", "Location", "http://c.test/leader"),
			httptestutil.Respond(307, "", "Location", "http://other.test/"),
			httptestutil.Status(503), httptestutil.Status(200))
		client, _ := newClient(t, checkedBase(t, server), threeEndpoints, func(o *steady.Options) {
			o.Prepare = func(r *http.Request) error { r.Header.Set("Token", "secret"); return nil }
		})
		assert.Equal(t, 200, get(t.Context(), client, "http://a.test").status)
		var hosts []string
		for _, r := range server.Requests() {
			hosts = append(hosts, r.Host)
			assert.False(t, r.Host == "other.test" && r.Header.Get("Token") != "")
		}
		assert.Equal(t, []string{"a.test", "c.test", "other.test", "other.test"}, hosts)
	})
}

func TestFailoverRefusesEndpointsThatAreNotOrigins(t *testing.T) {
	for _, url := range []string{"", "a.test", "ftp://a.test", "http://a.test/v1", "http://user:secret@a.test", "http://a.test?secret", "http://B.test:80"} {
		_, err := steady.NewStandardTransport(endpointsAt("http://b.test", url))
		require.ErrorContains(t, err, "Endpoints[1].URL", url)
		assert.NotContains(t, err.Error(), "secret")
	}
}
