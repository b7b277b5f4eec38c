package clients_test

import (
	"fmt"
	"log"
	"net/http"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/clients"
	"github.com/steady-http/steady/httptestutil"
)

func Example() {
	server := httptestutil.NewServer(httptestutil.Config{InMemory: true}, httptestutil.Status(503), httptestutil.Status(200))
	defer server.Close()

	registry, err := clients.Parse([]byte(`
defaults:
  retry: {delay: 1ms}
clients:
  inventory:
    base_url: http://inventory.test/v1/
    headers: {Accept: application/json}
`), steady.WithBase(server.Transport()))
	if err != nil {
		log.Panic(err)
	}
	defer registry.Close()

	inventory, err := registry.Client("inventory")
	if err != nil {
		log.Panic(err)
	}
	resp, err := inventory.Get("items/42")
	if err != nil {
		log.Panic(err)
	}
	defer resp.Body.Close()
	fmt.Println(resp.Request.URL, resp.Status, "after", len(server.Requests()), "attempts")
	// Output: http://inventory.test/v1/items/42 200 OK after 2 attempts
}

// Code can define the clients with no file at all.
func ExampleSetup() {
	registry, err := clients.Setup{
		Clients: map[string]clients.Client{
			"inventory": {BaseURL: "https://inventory.test/v1/"},
			"payments": {
				BaseURL: "https://payments.test/",
				Headers: http.Header{"Accept": {"application/json"}},
				Options: []steady.Option{func(o *steady.Options) { o.Retry.MaxRetries = 0 }},
			},
		},
	}.New()
	if err != nil {
		log.Panic(err)
	}
	defer registry.Close()

	_, err = registry.Client("payment")
	fmt.Println(err)
	// Output: clients: unknown client "payment"; the known ones are ["inventory" "payments"]
}

func ExampleRegistry_ReloadFrom() {
	registry, err := clients.Parse([]byte("clients: {inventory: {attempt_timeout: 1s}}"))
	if err != nil {
		log.Panic(err)
	}
	defer registry.Close()

	for _, next := range []string{
		"clients: {inventory: {attempt_timeout: -2s}}",
		"clients: {inventory: {attempt_timeout: 2s}}",
	} {
		err := registry.ReloadFrom([]byte(next))
		fmt.Println(registry.Transports()[0].Options().AttemptTimeout, err)
	}
	// Output:
	// 1s clients: line 1: client "inventory": attempt_timeout must not be negative, got -2s
	// 2s <nil>
}
