package clients_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/clients"
)

func BenchmarkCall(b *testing.B) {
	base := answering(func(*http.Request) {})
	bare, err := steady.NewStandardTransport(base)
	require.NoError(b, err)
	named := func(file string) http.RoundTripper { return clientOf(b, parse(b, file, base), "a").Transport }
	for _, c := range []struct {
		name, url string
		transport http.RoundTripper
	}{
		{"standard", "http://a.test/v1/items/42", bare},
		{"named", "http://a.test/v1/items/42", named("clients: {a: }")},
		{"base_url", "items/42", named(`clients: {a: {base_url: "http://a.test/v1/"}}`)},
		{"base_url+headers", "items/42", named(oneClient)},
	} {
		b.Run(c.name, func(b *testing.B) {
			req, err := http.NewRequest(http.MethodGet, c.url, nil)
			require.NoError(b, err)
			b.ReportAllocs()
			for b.Loop() {
				resp, err := c.transport.RoundTrip(req)
				if err != nil {
					b.Fatal(err)
				}
				resp.Body.Close()
			}
		})
	}
}

// The time for one client must not grow with their number.
func BenchmarkLoad(b *testing.B) {
	for _, n := range []int{10, 1000} {
		path := writeFile(b, "defaults: {total_timeout: 10s}\nclients:\n"+numbered(n, `
  client%d:
    base_url: https://host%d.test/v1/
    headers: {Authorization: Bearer token}
    attempt_timeout: 1s
    retry: {max_retries: 2}
    breaker: {failure_ratio: 0.5, minimum_throughput: 20, sampling_duration: 30s}`))
		registry, err := clients.Load(path)
		require.NoError(b, err)
		run := func(name string, load func() error) {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					require.NoError(b, load())
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/client")
			})
		}
		run("first", func() error { _, err := clients.Load(path); return err })
		run("reload", registry.Reload)
	}
}
