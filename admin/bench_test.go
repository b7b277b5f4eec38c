package admin_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
)

// counter is a response that keeps only its size.
type counter struct {
	header http.Header
	size   int
}

func (c *counter) Header() http.Header         { return c.header }
func (c *counter) WriteHeader(int)             {}
func (c *counter) Write(p []byte) (int, error) { c.size += len(p); return len(p), nil }

// BenchmarkHandlers serves a client on which every tenth host is down.
func BenchmarkHandlers(b *testing.B) {
	for _, hosts := range []int{10, 4000} {
		d := newDependency(b, "webhooks", brittle)
		d.callHosts(hosts)
		for i := 0; i < hosts; i += 10 {
			d.trip(numberedHost(i))
		}
		mux := http.NewServeMux()
		mux.Handle("/", newHandler(b, sourceOf(d), anyone))
		mux.Handle("/health", newHealth(b, sourceOf(d)))

		for _, target := range []struct{ name, path string }{{"page", "/"}, {"list", "/api/breakers"}, {"health", "/health"}} {
			b.Run(fmt.Sprintf("%s/hosts=%d", target.name, hosts), func(b *testing.B) {
				req, w := httptest.NewRequest(http.MethodGet, target.path, nil), &counter{header: http.Header{}}
				b.ReportAllocs()
				for b.Loop() {
					w.size = 0
					mux.ServeHTTP(w, req)
				}
				b.ReportMetric(float64(w.size), "body-bytes")
			})
		}
	}
}

// BenchmarkHealthOfManyClients should take the same time for each client, however many there are.
func BenchmarkHealthOfManyClients(b *testing.B) {
	for _, count := range []int{100, 10_000} {
		dependencies := make([]*dependency, count)
		for i := range dependencies {
			dependencies[i] = newDependency(b, fmt.Sprintf("client-%05d", i))
		}
		health := newHealth(b, sourceOf(dependencies...))
		b.Run(fmt.Sprint("clients=", count), func(b *testing.B) {
			for b.Loop() {
				health.Check()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/client")
		})
	}
}
