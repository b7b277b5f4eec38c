package admin_test

import (
	"crypto/subtle"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/admin"
	"github.com/steady-http/steady/clients"
)

func ExampleNewHealth() {
	registry, err := clients.Parse([]byte("clients: {inventory: {}, recommendations: {}}"))
	if err != nil {
		log.Fatal(err)
	}
	health, err := admin.NewHealth(registry, "inventory")
	if err != nil {
		log.Fatal(err)
	}
	check := func() {
		w := httptest.NewRecorder()
		health.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/readyz", nil))
		fmt.Println(w.Code, health.Check())
	}

	inventory, recommendations := registry.Transports()[0], registry.Transports()[1]
	recommendations.Breakers().IsolateAll()
	check()
	inventory.Breakers().IsolateAll()
	check()
	// Output:
	// 200 healthy
	// 503 unhealthy
}

func ExampleNewHandler() {
	transport, err := steady.NewStandardTransport(steady.WithName("inventory"))
	if err != nil {
		log.Fatal(err)
	}
	const token = "read this from a secret store"
	status, err := admin.NewHandler(admin.Transports(transport), admin.Options{
		Authorize: func(r *http.Request) bool {
			return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) == 1
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/debug/steady/", status)

	for _, credential := range []string{"a guess", token} {
		req := httptest.NewRequest(http.MethodPost, "/debug/steady/api/isolate?key=https://inventory.internal", nil)
		req.Header.Set("Authorization", "Bearer "+credential)
		w := httptest.NewRecorder()
		mux.ServeHTTP(w, req)
		fmt.Println(w.Code)
	}
	for _, breaker := range transport.Breakers().List() {
		fmt.Println(breaker.Key, breaker.State)
	}
	// Output:
	// 403
	// 200
	// https://inventory.internal:443 isolated
}
