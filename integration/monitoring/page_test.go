package monitoring

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/admin"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

const prefix = "/internal/tools/steady/"

// A site is the status page of one client, whose calls never leave the process.
type site struct {
	*httptest.Server
	transport    *steady.Transport
	deny, broken atomic.Bool
}

func startSite(t *testing.T, name string) *site {
	s := new(site)
	var err error
	s.transport, err = steady.NewStandardTransport(func(o *steady.Options) {
		o.Name, o.Retry.MaxRetries = name, 0
		o.Breaker.ConsecutiveFailures, o.Breaker.BreakDuration, o.Breaker.SamplingDuration = 3, 5*time.Minute, 5*time.Minute
		o.Key = func(r *http.Request) string { return r.URL.Query().Get("key") }
		o.Base = httptestutil.RoundTripFunc(func(r *http.Request) (*http.Response, error) {
			status := map[string]int{"/ok": http.StatusOK, "/fail": http.StatusBadGateway}[r.URL.Path]
			return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}, nil
		})
	})
	require.NoError(t, err)
	handler, err := admin.NewHandler(admin.Transports(s.transport), admin.Options{Authorize: func(*http.Request) bool { return !s.deny.Load() }})
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.HandleFunc(prefix, func(w http.ResponseWriter, r *http.Request) {
		if s.broken.Load() {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		handler.ServeHTTP(w, r)
	})
	s.Server = httptest.NewServer(mux)
	t.Cleanup(s.Close)
	return s
}

// call makes one call with the key for each outcome, "ok" or "fail".
func (s *site) call(t *testing.T, key string, outcomes ...string) {
	for _, outcome := range outcomes {
		resp, err := s.transport.RoundTrip(httptest.NewRequest(http.MethodGet, "http://host.test/"+outcome+"?key="+url.QueryEscape(key), nil))
		require.NoError(t, err)
		resp.Body.Close()
	}
}

func (s *site) isolated() (keys []string) {
	for _, b := range s.transport.Breakers().List() {
		if b.State == strategies.StateIsolated {
			keys = append(keys, b.Key)
		}
	}
	return keys
}

func TestPage(t *testing.T) {
	t.Parallel()
	browser := startChromium(t)
	for name, test := range map[string]func(context.Context, *testing.T){
		"refreshes":    pageRefreshes,
		"buttons":      buttonsWorkUnderAPrefix,
		"hostile keys": hostileKeysStayText,
		"4000 hosts":   manyHostsStayUsable,
		"other site":   anotherSiteCannotChange,
	} {
		t.Run(name, func(t *testing.T) { test(browser, t) })
	}
}

const noSidewaysScroll = `document.documentElement.scrollWidth <= document.documentElement.clientWidth`

func pageRefreshes(browser context.Context, t *testing.T) {
	s := startSite(t, "inventory")
	s.call(t, "https://eu.inventory.internal:443", "ok")
	b := openTab(browser, t, s.URL+prefix)
	assert.Equal(t, []string{"closed"}, b.texts("tbody .badge"))

	evaluate[bool](b, `document.querySelector("tbody button").focus(), window.sameDocument = true`)
	s.call(t, "https://eu.inventory.internal:443", "fail", "fail", "fail")
	b.await(`document.querySelector("tbody .open") && window.sameDocument`)
	assert.Equal(t, []string{"Isolate"}, b.texts(":focus"), "the keyboard keeps its place")
	_, console := b.noted()
	assert.Empty(t, console, "the policy allows all that the page needs")

	s.broken.Store(true)
	b.await(`document.querySelector("#stale:not([hidden])")?.textContent == "Out of date: status 502"`)
	b.screenshot("stale")
	s.broken.Store(false)
	b.await(`document.querySelector("#stale").hidden`)

	evaluate[bool](b, `getSelection().selectAllChildren(document.querySelector("tbody th")), true`)
	b.await(`document.querySelector("#stale").textContent.startsWith("Paused")`)
	evaluate[bool](b, `getSelection().removeAllRanges(), true`)
	b.awaitRefresh()
}

func buttonsWorkUnderAPrefix(browser context.Context, t *testing.T) {
	s := startSite(t, "payments")
	s.call(t, "a", "ok")
	s.call(t, "b", "ok")
	b := openTab(browser, t, s.URL+prefix)
	step := func(button string, isolated ...string) {
		t.Helper()
		b.click(button)
		b.await(fmt.Sprint(`document.querySelectorAll("tbody .isolated").length == `, len(isolated)))
		require.Equal(t, isolated, s.isolated())
	}
	step(`[value^=isolate][value$="key=b"]`, "b")
	step(`[value^=reset][value$="key=b"]`)
	step(`[value^=isolate][value$="all=true"]`, "a", "b")
	step(`[value^=reset][value$="all=true"]`)

	s.deny.Store(true)
	step(`[value^=isolate][value$="key=a"]`)
	b.await(`document.querySelector("#refused:not([hidden])")?.textContent == "Isolate a of payments failed: not authorised"`)

	s.deny.Store(false)
	b.declineDialogs()
	b.click(`[value^=isolate][value$="key=a"]`)
	b.awaitRefresh()
	assert.Empty(t, s.isolated())
	dialogs, _ := b.noted()
	assert.Equal(t, []string{
		"Isolate b of payments?", "Reset b of payments?", "Isolate all hosts of payments?", "Reset all hosts of payments?",
		"Isolate a of payments?", "Isolate a of payments?",
	}, dialogs)
}

func hostileKeysStayText(browser context.Context, t *testing.T) {
	const markup = `"'><img src=x onerror=alert(1)></script><script>alert(2)</script>`
	// In the order of the list, each with what the page shows.
	keys := [][2]string{
		{markup, markup},
		{"a&all=true#{{.}}", "a&all=true#{{.}}"},
		{"b\r\n\x00\xff\u202e", `"b\r\n\x00\xff\u202e"`},
		{"javascript:alert(3)", "javascript:alert(3)"},
		{strings.Repeat("w", 250), strings.Repeat("w", 250)},
	}
	s := startSite(t, markup)
	var raw, shown []string
	for _, key := range keys {
		s.call(t, key[0], "ok")
		raw, shown = append(raw, key[0]), append(shown, key[1])
	}
	b := openTab(browser, t, s.URL+prefix)
	for range 2 { // as loaded, and as refreshed
		assert.Equal(t, shown, b.texts("tbody th"))
		assert.Equal(t, []string{markup}, b.texts("h2"))
		assert.Empty(t, b.texts("img, main script"))
		assert.True(t, evaluate[bool](b, noSidewaysScroll))
		b.awaitRefresh()
	}
	b.screenshot("hostile")

	for i := range keys {
		b.click(`tbody [value^=isolate]:enabled`)
		b.await(fmt.Sprint(`document.querySelectorAll("tbody .isolated").length == `, i+1))
		require.Equal(t, raw[:i+1], s.isolated())
	}

	b.do(chromedp.Navigate(s.URL + prefix + "?q=" + url.QueryEscape(markup)))
	assert.Equal(t, markup, evaluate[string](b, `document.querySelector("#search").value`))
	assert.Equal(t, []string{markup}, b.texts("tbody th"))
	dialogs, console := b.noted()
	assert.Len(t, dialogs, len(keys), "one confirmation for each click, and no alert")
	assert.Empty(t, console)
}

func manyHostsStayUsable(browser context.Context, t *testing.T) {
	s := startSite(t, "webhooks")
	host := func(i int) string { return fmt.Sprintf("https://hooks.customer-%04d.test:443", i) }
	for i := range 4000 {
		s.call(t, host(i), "ok")
	}
	s.call(t, host(3998), "fail", "fail", "fail")
	s.call(t, host(2500), "fail", "ok", "ok")
	require.NoError(t, s.transport.Breakers().Isolate(host(3000)))

	b := openTab(browser, t, s.URL+prefix)
	assert.Equal(t, []string{host(3998), host(3000), host(2500), host(0)}, b.texts("tbody th")[:4])
	assert.Equal(t, []string{"1 open", "1 isolated", "3998 closed"}, b.texts(".summary .badge"))
	assert.Less(t, evaluate[int](b, `document.querySelectorAll("*").length`), 1000)
	b.screenshot("light")

	b.click(`[rel=next]`)
	b.await(`document.readyState == "complete" && document.querySelector("nav").textContent.includes("51–100 of 4000")`)
	evaluate[bool](b, `scrollTo(0, 500), true`)
	b.awaitRefresh()
	assert.Equal(t, 500, evaluate[int](b, "scrollY"))
	assert.Equal(t, host(47), b.texts("tbody th")[0])

	b.click("#search")
	b.do(chromedp.KeyEvent("customer-3777"))
	b.await(`document.querySelectorAll("tbody tr").length == 1`)
	b.click(`tbody [value^=isolate]`)
	b.await(`document.querySelector("tbody .isolated")`)
	assert.Equal(t, []string{host(3000), host(3777)}, s.isolated())

	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}},
	})
	require.NoError(t, err)
	b.do(chromedp.EmulateViewport(400, 800), chromedp.Navigate(s.URL+prefix))
	assert.True(t, evaluate[bool](b, noSidewaysScroll))
	assert.True(t, evaluate[bool](b, `document.querySelector("tbody [value^=reset]").getBoundingClientRect().right <= innerWidth`))
	b.screenshot("dark-phone")
}

func anotherSiteCannotChange(browser context.Context, t *testing.T) {
	s := startSite(t, "payments")
	other := httptest.NewServer(httptestutil.Respond(http.StatusOK,
		`<form method="post" action="`+s.URL+prefix+`api/isolate?all=true"><button>Send</button></form>`, "Content-Type", "text/html"))
	t.Cleanup(other.Close)

	b := openTab(browser, t, other.URL)
	b.click("button")
	b.await(`document.body.textContent.includes("cross-origin request")`)
	assert.False(t, s.transport.Breakers().AllIsolated())
}
