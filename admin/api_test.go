package admin_test

import (
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/admin"
	"github.com/steady-http/steady/strategies"
)

type states = map[string]strategies.State

const formType = "application/x-www-form-urlencoded"

func TestListTellsEveryField(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDependency(t, "inventory", brittle, func(o *steady.Options) { o.Breaker.ConsecutiveFailures = 2 })
		d.set(hangs, hostA)
		go d.call(t.Context(), hostA)
		d.call(t.Context(), hostB)
		d.trip(hostB, hostC, hostC)
		require.NoError(t, d.Breakers().Isolate("db"))
		time.Sleep(100 * time.Millisecond)

		w := ask(newHandler(t, sourceOf(d, newDependency(t, "unused")), admin.Options{}), "GET /api/breakers")
		assert.Equal(t, "no-store", w.Header().Get("Cache-Control"))
		assert.JSONEq(t, `{"clients": [
			{"name": "inventory", "in_flight": 1, "queued": 0, "all_isolated": false, "states": {"closed": 2, "open": 1, "half_open": 0, "isolated": 1}, "hosts": [
				{"key": "https://c.test:443", "state": "open", "since": "2000-01-01T00:00:00Z", "attempts": 2, "failures": 2, "failure_rate": 1, "in_flight": 0, "probes": 0, "next_probe_in": 0.15},
				{"key": "db", "state": "isolated", "since": "2000-01-01T00:00:00Z", "attempts": 0, "failures": 0, "failure_rate": 0, "in_flight": 0, "probes": 0},
				{"key": "https://b.test:443", "state": "closed", "attempts": 2, "failures": 1, "failure_rate": 0.5, "in_flight": 0, "probes": 0},
				{"key": "https://a.test:443", "state": "closed", "attempts": 0, "failures": 0, "failure_rate": 0, "in_flight": 1, "probes": 0}]},
			{"name": "unused", "in_flight": 0, "queued": 0, "all_isolated": false, "states": {"closed": 0, "open": 0, "half_open": 0, "isolated": 0}, "hosts": []}]}`,
			w.Body.String())
	})
}

func TestListFilters(t *testing.T) {
	d := newDependency(t, "webhooks", brittle)
	d.callHosts(4000)
	d.trip(hostA)
	h := newHandler(t, sourceOf(newDependency(t, "other"), d), admin.Options{})
	for search, want := range map[string]int{"": 4001, "HOST-012": 10, "+open": 1, "closed": 4000, "nothing": 0} {
		clients := decode(t, ask(h, "GET /api/breakers?client=webhooks&q="+search)).Clients
		require.Len(t, clients, 1)
		assert.Len(t, clients[0].Hosts, want, search)
		assert.Equal(t, 4000, clients[0].States["closed"], "the counts are of all hosts")
	}
}

func TestIsolateAndReset(t *testing.T) {
	d, other := newDependency(t, "inventory"), newDependency(t, "other")
	d.call(t.Context(), hostB)
	other.call(t.Context(), hostA)
	h := newHandler(t, sourceOf(d, other), anyone)

	for _, step := range []struct {
		request string
		a, b    strategies.State
		all     bool
	}{
		{"POST /api/isolate?client=inventory&key=https://A.test/path", strategies.StateIsolated, strategies.StateClosed, false},
		{"POST /api/reset client=inventory&key=" + url.QueryEscape(hostA), strategies.StateClosed, strategies.StateClosed, false},
		{"POST /api/isolate?client=inventory all=true", strategies.StateIsolated, strategies.StateIsolated, true},
		{"POST /api/reset?client=inventory&key=" + hostB, strategies.StateIsolated, strategies.StateClosed, true},
		{"POST /api/reset?client=inventory&all=true", strategies.StateClosed, strategies.StateClosed, false},
	} {
		w := ask(h, step.request, "Content-Type", formType)
		require.Equal(t, http.StatusOK, w.Code, w.Body.String())
		assert.Equal(t, states{hostA: step.a, hostB: step.b}, d.states(), step.request)
		assert.Equal(t, step.all, d.Breakers().AllIsolated())
		assert.Equal(t, states{hostA: strategies.StateClosed}, other.states())
		assert.Equal(t, decode(t, ask(h, "GET /api/breakers?client=inventory")), decode(t, w))
	}
}

func TestAKeyFunctionsKeyNeedNotHaveBeenSeen(t *testing.T) {
	d := newDependency(t, "a", func(o *steady.Options) { o.Key = func(r *http.Request) string { return r.Header.Get("Tenant") } })
	require.Equal(t, http.StatusOK, ask(newHandler(t, sourceOf(d), anyone), "POST /api/isolate?key=acme").Code)
	assert.Equal(t, states{"acme": strategies.StateIsolated}, d.states())
}

func TestRefusedRequestsChangeNothing(t *testing.T) {
	const valid = "POST /api/isolate?client=a&all=true"
	nobody := admin.Options{Authorize: func(*http.Request) bool { return false }}
	for name, c := range map[string]struct {
		options admin.Options
		request string
		headers []string
		status  int
		message string
	}{
		"read-only":         {admin.Options{}, valid, nil, 403, "read-only"},
		"unauthorised":      {nobody, valid, nil, 403, "not authorised"},
		"cross-site":        {anyone, valid, []string{"Sec-Fetch-Site", "cross-site"}, 403, "cross-origin"},
		"sibling site":      {anyone, valid, []string{"Sec-Fetch-Site", "same-site"}, 403, "cross-origin"},
		"old browser":       {anyone, valid, []string{"Origin", "https://other.test"}, 403, "cross-origin"},
		"GET":               {anyone, "GET /api/isolate?client=a&all=true", nil, 405, "use POST"},
		"PUT":               {anyone, "PUT /api/reset?client=a&all=true", nil, 405, "use POST"},
		"POST to the list":  {anyone, "POST /api/breakers", nil, 405, "use GET"},
		"POST to the page":  {anyone, "POST /", nil, 405, "use GET"},
		"no target":         {anyone, "POST /api/isolate?client=a", nil, 400, "either key"},
		"empty key":         {anyone, "POST /api/isolate?client=a&key=", nil, 400, "either key"},
		"empty key and all": {anyone, valid + "&key=", nil, 400, "either key"},
		"key and all":       {anyone, valid + "&key=k", nil, 400, "either key"},
		"all is false":      {anyone, "POST /api/isolate?client=a&all=false", nil, 400, "either key"},
		"JSON body":         {anyone, `POST /api/isolate {"client":"a","key":"k"}`, []string{"Content-Type", "application/json"}, 400, "in the query or as a form"},
		"two clients":       {anyone, valid + " client=b", []string{"Content-Type", formType}, 400, "client is given twice"},
		"bad escape":        {anyone, "POST /api/isolate?client=a&key=%zz", nil, 400, "invalid URL escape"},
		"huge form":         {anyone, valid + " x=" + strings.Repeat("x", 64<<10), []string{"Content-Type", formType}, 400, "too large"},
		"host alone":        {anyone, "POST /api/isolate?client=a&key=a.test", nil, 404, `unknown key "a.test"`},
		"host and port":     {anyone, "POST /api/reset?client=a&key=a.test:443", nil, 404, "give a URL"},
		"misspelt scheme":   {anyone, "POST /api/isolate?client=a&key=htps://a.test", nil, 404, "give a URL"},
		"padded URL":        {anyone, "POST /api/isolate?client=a&key=https://a.test+", nil, 404, "give a URL"},
		"no client":         {anyone, "POST /api/isolate?all=true", nil, 404, `the clients are ["a" "b"]`},
		"unknown client":    {anyone, "POST /api/isolate?client=c&all=true", nil, 404, `unknown client "c"`},
		"unknown in a list": {anyone, "GET /api/breakers?client=c", nil, 404, `unknown client "c"`},
		"unknown on a page": {anyone, "GET /?client=c", nil, 404, `unknown client "c"`},
		"bad page":          {anyone, "GET /?page=0", nil, 400, "whole number"},
		"unknown path":      {anyone, "POST /xapi/isolate?client=a&all=true", nil, 404, "api/breakers"},
	} {
		t.Run(name, func(t *testing.T) {
			a := newDependency(t, "a")
			w := ask(newHandler(t, sourceOf(a, newDependency(t, "b")), c.options), c.request, c.headers...)
			assert.Equal(t, c.status, w.Code)
			assert.Contains(t, decode(t, w).Error, c.message)
			assert.Equal(t, c.status == http.StatusMethodNotAllowed, w.Header().Get("Allow") != "")
			assert.Empty(t, a.states())
			assert.False(t, a.Breakers().AllIsolated())
		})
	}
}

func TestOwnAndTrustedOriginsMayChange(t *testing.T) {
	h := newHandler(t, sourceOf(newDependency(t, "")), admin.Options{Authorize: anyone.Authorize, TrustedOrigins: []string{"https://ops.test"}})
	for _, headers := range [][]string{
		{"Sec-Fetch-Site", "same-origin"},
		{"Origin", "http://example.com"},
		{"Sec-Fetch-Site", "cross-site", "Origin", "https://ops.test"},
	} {
		assert.Equal(t, http.StatusOK, ask(h, "POST /api/reset?all=true", headers...).Code, headers)
	}
}

func TestAuthorizeSeesEachChangeAndNothingElse(t *testing.T) {
	var seen []string
	h := newHandler(t, sourceOf(newDependency(t, "only")), admin.Options{Authorize: func(r *http.Request) bool {
		seen = append(seen, r.URL.Path+" "+r.Form.Encode())
		return true
	}})
	ask(h, "GET /")
	ask(h, "GET /api/breakers")
	ask(h, "POST /api/isolate?key=k", "Sec-Fetch-Site", "cross-site")
	ask(h, "POST /api/isolate key=k", "Content-Type", formType)
	assert.Equal(t, []string{"/api/isolate client=only&key=k"}, seen)
}

func TestIsolatingPastMaxKeysIsAConflict(t *testing.T) {
	h := newHandler(t, sourceOf(newDependency(t, "", func(o *steady.Options) { o.MaxKeys = 1 })), anyone)
	require.Equal(t, http.StatusOK, ask(h, "POST /api/isolate?key="+hostA).Code)
	w := ask(h, "POST /api/isolate?key="+hostB)
	assert.Equal(t, http.StatusConflict, w.Code)
	assert.Contains(t, decode(t, w).Error, "MaxKeys")
}

func TestAnyPrefix(t *testing.T) {
	h := newHandler(t, sourceOf(newDependency(t, "")), anyone)
	for _, prefix := range []string{"", "/admin", "/a/b/c", "/api", "/api/breakers", "/api/reset"} {
		for _, mounted := range []http.Handler{h, http.StripPrefix(prefix, h), http.StripPrefix(prefix+"/", h)} {
			mux := http.NewServeMux()
			mux.Handle(prefix+"/", mounted)
			assert.Contains(t, ask(mux, "GET "+prefix+"/").Body.String(), "<h1>Circuit breakers</h1>", prefix)
			assert.Equal(t, "isolated", decode(t, ask(mux, "POST "+prefix+"/api/isolate?key="+hostA)).Clients[0].Hosts[0].State)
			assert.Equal(t, "closed", decode(t, ask(mux, "POST "+prefix+"/api/reset?key="+hostA)).Clients[0].Hosts[0].State)
			assert.Len(t, decode(t, ask(mux, "GET "+prefix+"/api/breakers")).Clients, 1)
		}
	}
}

func TestHandlersServeWhileCallsRun(t *testing.T) {
	d := newDependency(t, "", brittle)
	h, health := newHandler(t, sourceOf(d), anyone), newHealth(t, sourceOf(d))
	var all sync.WaitGroup
	for _, request := range []string{"GET /", "GET /api/breakers", "POST /api/isolate?all=true", "POST /api/reset?all=true"} {
		all.Go(func() {
			for i := range 30 {
				d.trip(numberedHost(i))
				assert.Equal(t, http.StatusOK, ask(h, request).Code)
				assert.Contains(t, ask(health, "GET /").Body.String(), `"status"`)
			}
		})
	}
	all.Wait()
}
