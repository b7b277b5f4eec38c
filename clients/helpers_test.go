package clients_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/clients"
	"github.com/steady-http/steady/httptestutil"
)

// withServer runs a test in virtual time. The base takes every host to the in-memory server.
func withServer(t *testing.T, test func(t *testing.T, server *httptestutil.Server, base steady.Option)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		server := httptestutil.NewServer(httptestutil.Config{InMemory: true})
		defer server.Close()
		test(t, server, steady.WithBase(server.Transport()))
	})
}

func parse(t testing.TB, text string, opts ...steady.Option) *clients.Registry {
	t.Helper()
	registry, err := clients.Parse([]byte(text), opts...)
	require.NoError(t, err)
	return registry
}

func clientOf(t testing.TB, registry *clients.Registry, name string) *http.Client {
	t.Helper()
	client, err := registry.Client(name)
	require.NoError(t, err)
	return client
}

func optionsOf(registry *clients.Registry) map[string]steady.Options {
	all := map[string]steady.Options{}
	for _, transport := range registry.Transports() {
		all[transport.Options().Name] = transport.Options()
	}
	return all
}

func writeFile(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "clients.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// get makes a call that must get a response, whose body it reads and closes.
func get(t *testing.T, client *http.Client, url string, headerPairs ...string) *http.Response {
	t.Helper()
	req, err := http.NewRequest(http.MethodGet, url, nil)
	require.NoError(t, err)
	for i := 0; i < len(headerPairs); i += 2 {
		req.Header[headerPairs[i]] = []string{headerPairs[i+1]}
	}
	resp, err := client.Do(req)
	require.NoError(t, err)
	_, err = io.Copy(io.Discard, resp.Body)
	require.NoError(t, err)
	resp.Body.Close()
	return resp
}

// redirects is a script that redirects to each location in turn, and then answers 200.
func redirects(locations ...string) []http.Handler {
	var steps []http.Handler
	for _, location := range locations {
		steps = append(steps, httptestutil.Respond(http.StatusFound, "", "Location", location))
	}
	return append(steps, httptestutil.Status(http.StatusOK))
}

func seenURLs(server *httptestutil.Server) (urls []string) {
	for _, req := range server.Requests() {
		urls = append(urls, req.Host+req.URI)
	}
	return urls
}

func seenHeader(server *httptestutil.Server, name string) (values []string) {
	for _, req := range server.Requests() {
		values = append(values, req.Header.Get(name))
	}
	return values
}

// answering is a base that answers 204 with no network, after showing the request to see.
func answering(see func(*http.Request)) steady.Option {
	return steady.WithBase(httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		see(req)
		return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody, Request: req}, nil
	}))
}
