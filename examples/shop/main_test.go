package main

import (
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStory(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out, "clients.yaml", 0, 0))
	assert.Equal(t, `All is well.
  /product  200 teapot, 3 in stock; see also matching cups
  /readyz   200 healthy
  /metrics  steady_breakers{client="inventory",state="closed"} 1
Recommendations fail. A fallback answers, and the shop stays in rotation.
  /product  200 teapot, 3 in stock; see also our best sellers
  /readyz   200 healthy
  /metrics  steady_breakers{client="recommendations",state="open"} 1
Inventory fails. It is critical, so the shop leaves rotation.
  /product  503 please try again shortly
  /readyz   503 unhealthy
  /metrics  steady_breakers{client="inventory",state="open"} 1
Inventory is back. One probe closes its breaker.
  /product  200 teapot, 3 in stock; see also our best sellers
  /readyz   200 healthy
  /metrics  steady_breakers{client="inventory",state="closed"} 1
`, out.String())
}

func TestIsolationOutlastsAReload(t *testing.T) {
	s, err := openShop("clients.yaml", 0, slog.New(slog.DiscardHandler))
	require.NoError(t, err)
	defer s.close()
	expect := func(want int, method, path string) {
		t.Helper()
		status, body, err := fetch(t.Context(), http.DefaultClient, method, s.url+path)
		require.NoError(t, err)
		require.Equal(t, want, status, body)
	}

	expect(200, "POST", "/debug/steady/api/isolate?client=payments&all=true")
	require.NoError(t, s.registry.Reload())
	expect(503, "POST", "/checkout")
	expect(503, "GET", "/readyz")
	expect(200, "POST", "/debug/steady/api/reset?client=payments&all=true")
	expect(200, "POST", "/checkout")
	expect(200, "GET", "/readyz")

	expect(404, "POST", "/fakes/payments/asleep")
	expect(200, "POST", "/fakes/payments/failing")
	expect(502, "POST", "/checkout")
}

func TestBadFileIsReported(t *testing.T) {
	path := filepath.Join(t.TempDir(), "clients.yaml")
	require.NoError(t, os.WriteFile(path, []byte("clients: {inventory: {total_timeout: 2}}"), 0o600))
	assert.ErrorContains(t, run(t.Context(), t.Output(), path, 0, 0), "total_timeout")
}
