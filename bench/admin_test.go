package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/admin"
	"github.com/steady-http/steady/clients"
	"github.com/steady-http/steady/httptestutil"
)

// adminContests have no peers: they show that the cost grows no faster than the input.
func adminContests(few, manyHosts, manyClients int) (contests []contest) {
	add := func(label string, many int, unit string, build func(t *testing.T, n int) op) {
		for _, n := range []int{few, many} {
			contests = append(contests, contest{fmt.Sprintf("%s, %s %s", label, whole(n), unit), func(t *testing.T) map[string]workload {
				return map[string]workload{bySteady: {build(t, n)}}
			}})
		}
	}
	status := func(path string) func(*testing.T, int) op {
		return func(t *testing.T, hosts int) op {
			return serving(must(admin.NewHandler(partlyDown(t, hosts), admin.Options{})), path, http.StatusOK)
		}
	}
	add("Status page", manyHosts, "hosts", status("/"))
	add("JSON list", manyHosts, "hosts", status("/api/breakers"))
	add("Health check", manyHosts, "hosts", func(t *testing.T, hosts int) op {
		return serving(must(admin.NewHealth(partlyDown(t, hosts))), "/", http.StatusServiceUnavailable)
	})
	add("Load a configuration", manyClients, "clients", func(_ *testing.T, n int) op {
		file := configuration(n)
		return func() error {
			_, err := clients.Parse(file)
			return err
		}
	})
	add("Reload it", manyClients, "clients", func(_ *testing.T, n int) op {
		file := configuration(n)
		registry := must(clients.Parse(file))
		return func() error { return registry.ReloadFrom(file) }
	})
	return contests
}

// partlyDown is a client on which every tenth host's breaker is open.
func partlyDown(t *testing.T, hosts int) admin.Source {
	base := failingBase
	transport := must(steady.NewStandardTransport(steady.WithName("api"), func(o *steady.Options) {
		o.Base = httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) { return base(req) })
		o.Retry.MaxRetries, o.Breaker.ConsecutiveFailures, o.Breaker.BreakDuration = 0, 1, time.Hour
	}))
	for n := range hosts {
		var want error
		if base = healthyBase; n%10 == 0 {
			base, want = failingBase, errStatus
		}
		require.ErrorIs(t, consume(transport.RoundTrip(get(t.Context(), hostURL(n)))), want)
	}
	return admin.Transports(transport)
}

func serving(handler http.Handler, path string, want int) op {
	return func() error {
		recorder := httptest.NewRecorder()
		handler.ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, path, nil))
		if recorder.Code != want {
			return fmt.Errorf("status %d, want %d", recorder.Code, want)
		}
		return nil
	}
}

func configuration(clients int) []byte {
	file := []byte("defaults: {total_timeout: 10s}\nclients:\n")
	for n := range clients {
		file = fmt.Appendf(file, `  client%d:
    base_url: https://api%[1]d.test/v1/
    headers: {Accept: application/json}
    attempt_timeout: 1s
    retry: {max_retries: 2}
`, n)
	}
	return file
}
