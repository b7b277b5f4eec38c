// Package clients gives each dependency of a program a named [net/http.Client],
// with settings from a YAML or JSON file that can be reloaded while calls run.
//
//	defaults:
//	  total_timeout: 10s
//	clients:
//	  inventory:
//	    base_url: https://inventory.internal/v1/
//	    headers: {Authorization: "Bearer ${INVENTORY_TOKEN}"}
//	    attempt_timeout: 1s
//	    retry: {max_retries: 2}
//
// [Load] reads such a file, and [Registry.Client] hands out its clients:
//
//	registry, err := clients.Load("clients.yaml")
//	...
//	inventory, err := registry.Client("inventory")
//	...
//	resp, err := inventory.Get("items/42")
//
// # Settings
//
// The keys are base_url, headers and the fields of [steady.Options] that hold
// data. Functions and wiring, such as a base or a fallback, come from code: for
// all clients as arguments of Load, and for one through a [Setup].
//
// Later sources win, field by field: the library's defaults, the file's defaults,
// the client's entry, code for all clients, code for that client.
//
// # URLs and credentials
//
// A relative URL is resolved against base_url as a link is against a directory:
// "items" goes beneath its path, and "/items" replaces its path. Default headers
// go to the origin of base_url alone, never replace a request's own, and are
// dropped for good once a redirect has been to another origin.
//
// docs/configuration.md is the full reference.
package clients
