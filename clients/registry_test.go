package clients_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/clients"
	"github.com/steady-http/steady/httptestutil"
)

func TestPrecedence(t *testing.T) {
	var seen []string
	registry, err := clients.Setup{
		Options: []steady.Option{steady.WithName("other"), func(o *steady.Options) {
			seen = append(seen, fmt.Sprint(o.Name, o.Concurrency.PerHost))
			o.Concurrency.QueueSize, o.Concurrency.AdaptiveFloor = 3, 3
		}},
		Clients: map[string]clients.Client{"a": {Options: []steady.Option{func(o *steady.Options) { o.Concurrency.AdaptiveFloor = 4 }}}},
	}.Parse([]byte(`
defaults: {concurrency: {limit: 1, per_host: 1, queue_size: 1, adaptive_floor: 1}}
clients: {a: {concurrency: {per_host: 2, queue_size: 2, adaptive_floor: 2}}, b: }`))
	require.NoError(t, err)
	assert.Equal(t, []string{"a2", "b1"}, seen)

	want := steady.DefaultOptions().Concurrency
	want.Limit, want.PerHost, want.QueueSize, want.AdaptiveFloor = 1, 2, 3, 4
	assert.Equal(t, want, optionsOf(registry)["a"].Concurrency)
	want.PerHost, want.AdaptiveFloor = 1, 3
	assert.Equal(t, want, optionsOf(registry)["b"].Concurrency)
}

func TestCodeAddsToAFile(t *testing.T) {
	var sent string
	values := []string{"code"}
	setup := clients.Setup{
		Options: []steady.Option{answering(func(req *http.Request) { sent = fmt.Sprint(req.URL, req.Header) })},
		Clients: map[string]clients.Client{
			"a":     {BaseURL: "http://code.test", Headers: http.Header{"x-key": values}},
			"extra": {BaseURL: "http://extra.test"},
		},
	}
	registry, err := setup.Parse([]byte(oneClient))
	require.NoError(t, err)
	values[0] = "changed later"
	require.NoError(t, registry.ReloadFrom([]byte(oneClient)))
	get(t, clientOf(t, registry, "a"), "x")
	assert.Equal(t, "http://code.test/x map[X-Key:[code]]", sent)
	get(t, clientOf(t, registry, "extra"), "x")
	assert.Equal(t, "http://extra.test/x map[]", sent)
	assert.ErrorContains(t, registry.Reload(), "no file to reload")
}

func TestBadSetups(t *testing.T) {
	for want, client := range map[string]clients.Client{
		"field BaseURL must be a URL":                   {BaseURL: "a.test"},
		"field Headers has an invalid header name":      {Headers: http.Header{"A B": {"c"}}},
		`field Headers["A"] must not hold a line break`: {Headers: http.Header{"A": {"b\nc"}}},
		"an Option must not be nil":                     {Options: []steady.Option{nil}},
		"steady: MaxKeys must not be negative, got":     {Options: []steady.Option{func(o *steady.Options) { o.MaxKeys = -1 }}},
	} {
		_, err := clients.Setup{Clients: map[string]clients.Client{"a": client}}.Parse([]byte(oneClient))
		assert.ErrorContains(t, err, `client "a": `+want)
	}
	_, err := clients.Setup{Clients: map[string]clients.Client{"typo": {}}}.Parse([]byte(oneClient))
	assert.ErrorContains(t, err, `client "typo": is set up in code, but is not in the file`)
}

func TestReloadReachesClientsHandedOut(t *testing.T) {
	t.Setenv("TOKEN", "old")
	path := writeFile(t, `clients: {a: {base_url: "http://a.test/", headers: {X-Key: "${TOKEN}"}, max_keys: 7}}`)
	t.Chdir(filepath.Dir(path))
	var sent string
	registry, err := clients.Load(filepath.Base(path), answering(func(req *http.Request) { sent = fmt.Sprint(req.URL, req.Header) }))
	require.NoError(t, err)
	client := clientOf(t, registry, "a")

	t.Chdir(t.TempDir())
	t.Setenv("TOKEN", "new")
	require.NoError(t, os.WriteFile(path, []byte(`clients: {a: {base_url: "http://b.test/", headers: {X-Key: "${TOKEN}"}}, b: }`), 0o600))
	require.NoError(t, registry.Reload())
	get(t, client, "x")
	assert.Equal(t, "http://b.test/x map[X-Key:[new]]", sent)
	assert.Equal(t, steady.DefaultOptions().MaxKeys, optionsOf(registry)["a"].MaxKeys)
	assert.Len(t, registry.Transports(), 2)
}

func TestReloadKeepsState(t *testing.T) {
	withServer(t, func(t *testing.T, server *httptestutil.Server, _ steady.Option) {
		const file = `
clients:
  a:
    base_url: http://a.test
    attempt_timeout: %s
    concurrency: {limit: 1}
    retry: {max_retries: 0}
    breaker: {consecutive_failures: 1, break_duration: 1h}`
		newBase := func(o *steady.Options) { o.Base = server.Transport() }
		registry := parse(t, fmt.Sprintf(file, "10s"), newBase)
		client := clientOf(t, registry, "a")
		server.Script(httptestutil.Status(500), httptestutil.Delay(5*time.Second, httptestutil.Status(200)), httptestutil.Status(200))
		get(t, client, "http://open.test/")
		require.NoError(t, registry.Transports()[0].Breakers().Isolate("http://isolated.test"))
		var inFlight sync.WaitGroup
		inFlight.Go(func() { assert.Equal(t, 200, get(t, client, "slow").StatusCode) })
		synctest.Wait()

		require.NoError(t, registry.ReloadFrom(fmt.Appendf(nil, file, "1s")))
		_, err := client.Get("second")
		assert.ErrorIs(t, err, steady.ErrConcurrencyLimit)
		inFlight.Wait()
		for _, url := range []string{"http://open.test/", "http://isolated.test/"} {
			_, err = client.Get(url)
			assert.ErrorIs(t, err, steady.ErrCircuitOpen, url)
		}
		get(t, client, "again")
		assert.Equal(t, 2, server.Connections(), "one for each host")
	})
}

func TestARedirectChainEndsOnTheSettingsItBeganWith(t *testing.T) {
	withServer(t, func(t *testing.T, server *httptestutil.Server, base steady.Option) {
		registry := parse(t, oneClient, base)
		client := clientOf(t, registry, "a")
		client.CheckRedirect = func(*http.Request, []*http.Request) error {
			return registry.ReloadFrom([]byte(`clients: {a: {base_url: "http://b.test", headers: {X-Key: new}}}`))
		}
		server.Script(redirects("2", "3")...)
		get(t, client, "1")
		get(t, client, "4")
		assert.Equal(t, []string{"a.test/v1/1", "a.test/v1/2", "a.test/v1/3", "b.test/4"}, seenURLs(server))
		assert.Equal(t, []string{"key", "key", "key", "new"}, seenHeader(server, "X-Key"))
	})
}

// A pluginLog records the starts and stops of a plugin, which fails for the client "broken".
type pluginLog []string

func (l *pluginLog) option(o *steady.Options) {
	name := o.Name
	o.Plugins = append(o.Plugins, func(*steady.Transport) (func() error, error) {
		if name == "broken" {
			return nil, errors.New("no gauge")
		}
		*l = append(*l, "+"+name)
		return func() error { *l = append(*l, "-"+name); return nil }, nil
	})
}

func TestABadReloadChangesNothing(t *testing.T) {
	var log pluginLog
	registry := parse(t, "clients: {a: }", log.option, answering(func(*http.Request) {}))
	printed, transport := registry.String(), registry.Transports()[0]
	for text, want := range map[string]string{
		"clients: {a: {max_keys: 1}, b: , z: {max_keys: -1}}": "must not be negative",
		"clients: {a: {max_keys: 1}, b: , broken: }":          `client "broken": no gauge`,
		"clients: {a: {max_keys: 1}":                          "yaml:",
		"clients:\n":                                          "no clients left",
		"":                                                    "no clients left",
	} {
		assert.ErrorContains(t, registry.ReloadFrom([]byte(text)), want)
		assert.Equal(t, printed, registry.String())
		assert.Same(t, transport, registry.Transports()[0])
	}
	assert.Equal(t, pluginLog{"+a", "+b", "-b"}, log)
	// The state that generations share did not get the new MaxKeys either.
	for i := range 100 {
		require.NoError(t, transport.Breakers().Isolate(fmt.Sprint("key ", i)))
	}
}

func TestRemovedClients(t *testing.T) {
	var log pluginLog
	var sent string
	registry := parse(t, `clients: {held: {base_url: "http://old.test"}, unused: , stays: }`,
		log.option, answering(func(req *http.Request) { sent = req.URL.Host }))
	held := clientOf(t, registry, "held")
	breakers := registry.Transports()[0].Breakers()

	for range 2 {
		require.NoError(t, registry.ReloadFrom([]byte("clients: {stays: }")))
	}
	_, err := registry.Client("held")
	assert.ErrorContains(t, err, `the known ones are ["stays"]`)
	assert.Len(t, registry.Transports(), 1)
	get(t, held, "x")
	assert.Equal(t, "old.test", sent)

	require.NoError(t, registry.ReloadFrom([]byte(`clients: {held: {base_url: "http://new.test"}}`)))
	get(t, held, "x")
	assert.Equal(t, "new.test", sent)
	assert.Same(t, breakers, registry.Transports()[0].Breakers())

	require.NoError(t, registry.Close())
	require.NoError(t, registry.Close())
	assert.Equal(t, pluginLog{"+held", "+stays", "+unused", "-unused", "-stays", "-held"}, log)
	assert.ErrorContains(t, registry.ReloadFrom([]byte(oneClient)), "closed")
	assert.Equal(t, http.StatusNoContent, get(t, held, "x").StatusCode)
}

func TestReloadIsAtomic(t *testing.T) {
	version := func(n int) []byte {
		return fmt.Appendf(nil, `
defaults: {base_url: "http://v%[1]d.test", headers: {X-Host: v%[1]d.test}, max_keys: %[1]d}
clients: {a: , b: , only%[2]d: }`, n, n%2)
	}
	registry := parse(t, string(version(1000)), answering(func(req *http.Request) { assert.Equal(t, req.URL.Host, req.Header.Get("X-Host")) }))
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			for n := range 50 {
				assert.NoError(t, registry.ReloadFrom(version(1000+n)))
			}
		})
		all.Go(func() {
			for range 300 {
				get(t, clientOf(t, registry, "a"), "x")
				if client, err := registry.Client("only1"); err == nil {
					get(t, client, "x")
				}
				transports := registry.Transports()
				assert.Equal(t, transports[0].Options().MaxKeys, transports[1].Options().MaxKeys)
			}
		})
	}
	all.Wait()
}
