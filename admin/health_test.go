package admin_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/admin"
)

func requireHealth(t *testing.T, health *admin.Health, want admin.Status, reason string) {
	t.Helper()
	synctest.Wait()
	w := ask(health, "GET /")
	got := decode(t, w)
	require.Equal(t, string(want), got.Status, w.Body.String())
	require.Equal(t, reason, got.Clients[0].Reason)
	require.Equal(t, want, health.Check())
	if want == admin.Unhealthy {
		require.Equal(t, http.StatusServiceUnavailable, w.Code)
	} else {
		require.Equal(t, http.StatusOK, w.Code)
	}
}

const (
	isOpen     = "the breaker is open"
	firstProbe = "the first probe is under way"
	noCalls    = "no call has come since the break ran out"
	someDown   = "some endpoints are down"
)

func TestHealthThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDependency(t, "inventory", brittle)
		health := newHealth(t, sourceOf(d))
		requireHealth(t, health, admin.Healthy, "")

		// The second outage must not inherit anything from the first, though no check falls between them.
		for range 2 {
			d.trip(hostA)
			requireHealth(t, health, admin.Unhealthy, isOpen)

			time.Sleep(firstBreak)
			d.set(hangs, hostA)
			go d.call(t.Context(), hostA)
			requireHealth(t, health, admin.Degraded, firstProbe)
			time.Sleep(10 * time.Second)
			requireHealth(t, health, admin.Unhealthy, isOpen)

			time.Sleep(time.Second)
			go d.call(t.Context(), hostA)
			requireHealth(t, health, admin.Unhealthy, isOpen)
			time.Sleep(10 * time.Second)

			time.Sleep(quiet)
			requireHealth(t, health, admin.Unhealthy, isOpen)
			time.Sleep(time.Second)
			requireHealth(t, health, admin.Degraded, noCalls)

			time.Sleep(time.Second)
			d.set(works, hostA)
			d.call(t.Context(), hostA)
		}
		requireHealth(t, health, admin.Healthy, "")
	})
}

func TestQuietPeriodStartsWhenTheBreakRunsOut(t *testing.T) {
	for _, period := range []time.Duration{0, time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			d := newDependency(t, "", brittle)
			health := newHealth(t, sourceOf(d))
			health.QuietPeriod = period
			d.trip(hostA)
			time.Sleep(firstBreak + period - time.Millisecond)
			requireHealth(t, health, admin.Unhealthy, isOpen)
			time.Sleep(time.Millisecond)
			requireHealth(t, health, admin.Degraded, noCalls)
		})
	}
}

func TestCanceledProbeNeitherFlapsNorStrandsTheInstance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDependency(t, "", brittle)
		health := newHealth(t, sourceOf(d))
		d.trip(hostA)
		time.Sleep(firstBreak)
		d.trip(hostA)
		time.Sleep(time.Second)

		d.set(hangs, hostA)
		ctx, cancel := context.WithCancel(t.Context())
		go d.call(ctx, hostA)
		synctest.Wait()
		cancel()
		requireHealth(t, health, admin.Unhealthy, isOpen)
		time.Sleep(quiet - time.Millisecond)
		requireHealth(t, health, admin.Unhealthy, isOpen)
		time.Sleep(time.Millisecond)
		requireHealth(t, health, admin.Degraded, noCalls)
	})
}

func TestHealthOfIsolation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDependency(t, "")
		health := newHealth(t, sourceOf(d))

		require.NoError(t, d.Breakers().Isolate(hostA))
		time.Sleep(time.Hour)
		requireHealth(t, health, admin.Unhealthy, "isolated")
		require.NoError(t, d.Breakers().Reset(hostA))
		requireHealth(t, health, admin.Healthy, "")

		d = newDependency(t, "")
		health = newHealth(t, sourceOf(d))
		d.Breakers().IsolateAll()
		requireHealth(t, health, admin.Unhealthy, "isolated")
		require.NoError(t, d.Breakers().Reset(hostA))
		requireHealth(t, health, admin.Degraded, "isolated, with exceptions")
		d.call(t.Context(), hostB)
		requireHealth(t, health, admin.Unhealthy, "isolated")
		d.Breakers().ResetAll()
		requireHealth(t, health, admin.Healthy, "")
	})
}

func TestEndpointsCountAsOneHost(t *testing.T) {
	for name, key := range map[string]func(*http.Request) string{
		"by origin":    nil,
		"by function":  func(*http.Request) string { return "tea at noon" },
		"by empty key": func(*http.Request) string { return "" },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				d := newDependency(t, "", brittle, endpoints(hostA, hostB, hostC), func(o *steady.Options) { o.Key = key })
				health := newHealth(t, sourceOf(d))
				d.call(t.Context(), hostA)
				requireHealth(t, health, admin.Healthy, "")
				d.trip(hostA)
				requireHealth(t, health, admin.Degraded, someDown)
				d.set(fails, hostB)
				d.call(t.Context(), hostA)
				requireHealth(t, health, admin.Degraded, someDown)
				d.set(fails, hostC)
				d.call(t.Context(), hostA)
				requireHealth(t, health, admin.Unhealthy, isOpen)
				time.Sleep(firstBreak + quiet)
				requireHealth(t, health, admin.Degraded, noCalls)

				d.Breakers().IsolateAll()
				requireHealth(t, health, admin.Unhealthy, "isolated")
				d.Breakers().ResetAll()
				d.trip("https://elsewhere.test:443")
				requireHealth(t, health, admin.Unhealthy, isOpen)
			})
		})
	}
}

func TestPlainEndpointIsNoStandbyForSecureOnes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDependency(t, "", brittle, endpoints(hostA, "http://plain.test"))
		d.trip(hostA)
		requireHealth(t, newHealth(t, sourceOf(d)), admin.Unhealthy, isOpen)
	})
}

func TestHealthIsThatOfTheWorstCriticalClient(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ads, inventory, payments := newDependency(t, "ads", brittle), newDependency(t, "inventory", brittle), newDependency(t, "payments", brittle)
		source := sourceOf(ads, inventory, payments)
		chosen, all := newHealth(t, source, "payments", "inventory", "payments"), newHealth(t, source)

		ads.trip(hostA)
		assert.Equal(t, admin.Healthy, chosen.Check())
		assert.Equal(t, admin.Unhealthy, all.Check())

		payments.trip(hostA)
		time.Sleep(time.Hour)
		assert.Equal(t, admin.Degraded, chosen.Check())
		inventory.trip(hostB)
		assert.JSONEq(t, `{"status": "unhealthy", "clients": [
			{"name": "inventory", "status": "unhealthy", "reason": "the breaker is open", "in_flight": 0, "queued": 0, "all_isolated": false,
			 "states": {"closed": 0, "open": 1, "half_open": 0, "isolated": 0},
			 "hosts": [{"key": "https://b.test:443", "state": "open", "since": "2000-01-01T01:00:00Z", "attempts": 1, "failures": 1,
			            "failure_rate": 1, "in_flight": 0, "probes": 0, "next_probe_in": 0.25}]},
			{"name": "payments", "status": "degraded", "reason": "no call has come since the break ran out", "in_flight": 0, "queued": 0, "all_isolated": false,
			 "states": {"closed": 0, "open": 1, "half_open": 0, "isolated": 0},
			 "hosts": [{"key": "https://a.test:443", "state": "open", "since": "2000-01-01T00:00:00Z", "attempts": 0, "failures": 0,
			            "failure_rate": 0, "in_flight": 0, "probes": 0, "next_probe_in": 0}]}]}`, ask(chosen, "OPTIONS /").Body.String())
	})
}

func TestHealthFollowsItsSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDependency(t, "inventory")
		source := sourceOf(d)
		health := newHealth(t, source, "inventory")
		source.list = nil
		requireHealth(t, health, admin.Unhealthy, "the client no longer exists")

		derived, err := d.Derive(brittle)
		require.NoError(t, err)
		source.list = append(source.list, derived)
		requireHealth(t, health, admin.Healthy, "")
	})
}

func TestHealthStaysSmallAndNamesTheCulprit(t *testing.T) {
	d := newDependency(t, "", brittle)
	d.callHosts(4000)
	d.trip(numberedHost(3999))
	got := decode(t, ask(newHealth(t, sourceOf(d)), "GET /")).Clients[0]
	assert.Len(t, got.Hosts, 20)
	assert.Equal(t, numberedHost(3999), got.Hosts[0].Key)
	assert.Equal(t, 3999, got.States["closed"])
}

func TestConstructorsRefuseBadInput(t *testing.T) {
	a, b := newDependency(t, "a"), newDependency(t, "b")
	_, err := admin.NewHealth(sourceOf(a, b), "a", "c")
	assert.EqualError(t, err, `admin: unknown client "c"; the clients are ["a" "b"]`)
	_, err = admin.NewHandler(sourceOf(a), admin.Options{TrustedOrigins: []string{"ops.example.com"}})
	assert.ErrorContains(t, err, "admin: TrustedOrigins: ")

	for want, source := range map[string]admin.Source{
		"must not be nil":              nil,
		"nil transport":                admin.Transports(a.Transport, nil),
		`two transports are named "a"`: admin.Transports(a.Transport, b.Transport, a.Transport),
	} {
		_, err = admin.NewHealth(source)
		assert.ErrorContains(t, err, want)
		_, err = admin.NewHandler(source, admin.Options{})
		assert.ErrorContains(t, err, want)
	}
}
