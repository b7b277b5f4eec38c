package clients_test

import (
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/clients"
	"github.com/steady-http/steady/httptestutil"
)

const oneClient = `clients: {a: {base_url: "http://a.test/v1/", headers: {X-Key: key}}}`

func TestURLsResolve(t *testing.T) {
	for _, c := range []struct{ base, url, want string }{
		{"http://a.test/v1/", "items/1?q=2", "http://a.test/v1/items/1?q=2"},
		{"http://a.test/v1", "items/", "http://a.test/v1/items/"},
		{"http://a.test", "items", "http://a.test/items"},
		{"http://a.test/v1/", "/health", "http://a.test/health"},
		{"http://a.test/rpc", "", "http://a.test/rpc"},
		{"http://a.test/rpc", "?q=1", "http://a.test/rpc?q=1"},
		{"http://a.test/x%2Fy", "a%2Fb", "http://a.test/x%2Fy/a%2Fb"},
		{"http://a.test/x%2F", "a", "http://a.test/x%2F/a"},
		{"http://a.test/v1/", "../v2/items", "http://a.test/v2/items"},
		{"http://a.test/v1/", "../../..//b.test/", "http://a.test/b.test/"},
		{"http://a.test/v1/", "@b.test/", "http://a.test/v1/@b.test/"},
		{"http://a.test/v1/", "./items:get", "http://a.test/v1/items:get"},
		{"http://a.test/v1/", "http://b.test/x", "http://b.test/x"},
	} {
		var sent string
		registry := parse(t, "clients:\n  a:\n    base_url: "+c.base, answering(func(req *http.Request) { sent = req.URL.String() }))
		resp := get(t, clientOf(t, registry, "a"), c.url)
		assert.Equal(t, c.want, sent)
		assert.Equal(t, c.want, resp.Request.URL.String())
	}
}

type closeCounter struct {
	io.Reader
	closed int
}

func (c *closeCounter) Close() error { c.closed++; return nil }

func TestURLsThatAreRefused(t *testing.T) {
	for _, c := range []struct{ file, url, want string }{
		{oneClient, "//b.test/", `client "a": a URL must not start with "//"`},
		{"clients: {a: }", "items", `client "a": a relative URL needs a base_url`},
	} {
		client := clientOf(t, parse(t, c.file, answering(func(*http.Request) { t.Error("it was sent") })), "a")
		body := &closeCounter{Reader: strings.NewReader("x")}
		_, err := client.Post(c.url, "text/plain", body)
		assert.ErrorContains(t, err, c.want)
		assert.Equal(t, 1, body.closed)

		_, err = client.Transport.RoundTrip(&http.Request{})
		assert.ErrorContains(t, err, "nil Request.URL")
	}
}

func TestDefaultHeadersStayInTheirOrigin(t *testing.T) {
	var sent http.Header
	client := clientOf(t, parse(t, oneClient, answering(func(req *http.Request) { sent = req.Header })), "a")
	for url, want := range map[string]string{
		"items": "key", "/other": "key", "http://A.test:80/other": "key",
		"https://a.test/v1/": "", "http://a.test:81/v1/": "", "http://sub.a.test/": "", "http://a.test@b.test/": "",
	} {
		resp := get(t, client, url)
		assert.Equal(t, want, sent.Get("X-Key"), url)
		assert.NotContains(t, resp.Request.Header, "X-Key")
	}

	get(t, client, "items", "X-Key", "")
	assert.Equal(t, http.Header{"X-Key": {""}}, sent)
	get(t, client, "items", "x-key", "own")
	assert.Equal(t, http.Header{"x-key": {"own"}}, sent)

	anywhere := parse(t, "defaults: {headers: {X-Key: key}}\nclients: {a: }", answering(func(req *http.Request) { sent = req.Header }))
	get(t, clientOf(t, anywhere, "a"), "http://b.test/")
	assert.Empty(t, sent)
}

func TestTheCallersRequestIsNotChanged(t *testing.T) {
	client := clientOf(t, parse(t, oneClient, answering(func(*http.Request) {})), "a")
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "items", nil)
	require.NoError(t, err)
	resp, err := client.Do(req)
	require.NoError(t, err)
	assert.Equal(t, "items", req.URL.String())
	assert.Empty(t, req.Header)
	assert.Same(t, t.Context(), resp.Request.Context())
	assert.Zero(t, client.Timeout)
}

func TestRedirects(t *testing.T) {
	for name, c := range map[string]struct {
		locations, want []string
		trusted         int // how many requests, from the first, carry credentials
	}{
		"relative":          {[]string{"2", "../x/y", "?p=2", "/z"}, []string{"a.test/v1/items/2", "a.test/v1/x/y", "a.test/v1/x/y?p=2", "a.test/z"}, 5},
		"above the base":    {[]string{"../../up"}, []string{"a.test/up"}, 2},
		"same origin":       {[]string{"http://a.test/x/y", "z"}, []string{"a.test/x/y", "a.test/x/z"}, 3},
		"schemeless, same":  {[]string{"//a.test/x/y", "z"}, []string{"a.test/x/y", "a.test/x/z"}, 3},
		"schemeless, other": {[]string{"//b.test/x/y", "z"}, []string{"b.test/x/y", "b.test/x/z"}, 1},
		"other origin":      {[]string{"2", "http://b.test/", "/x"}, []string{"a.test/v1/items/2", "b.test/", "b.test/x"}, 2},
		"other port":        {[]string{"http://a.test:81/"}, []string{"a.test:81/"}, 1},
		"subdomain":         {[]string{"http://sub.a.test/"}, []string{"sub.a.test/"}, 1},
		"final dot":         {[]string{"http://b.test./"}, []string{"b.test./"}, 1},
		"there and back":    {[]string{"http://b.test./", "http://a.test/x", "y"}, []string{"b.test./", "a.test/x", "a.test/y"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(t *testing.T, server *httptestutil.Server, base steady.Option) {
				server.Script(redirects(c.locations...)...)
				sign := func(o *steady.Options) {
					o.Prepare = func(req *http.Request) error { req.Header.Set("X-Signature", "key"); return nil }
				}
				resp := get(t, clientOf(t, parse(t, oneClient, base, sign), "a"), "items/1", "Authorization", "key", "Cookie", "key")

				urls := append([]string{"a.test/v1/items/1"}, c.want...)
				require.Equal(t, urls, seenURLs(server))
				assert.Equal(t, "http://"+urls[len(urls)-1], resp.Request.URL.String())
				credentials, referers := make([]string, len(urls)), make([]string, len(urls))
				for i := range urls {
					if i < c.trusted {
						credentials[i] = "key"
					}
					if i > 0 {
						referers[i] = "http://" + urls[i-1]
					}
				}
				for _, header := range []string{"X-Key", "Authorization", "Cookie", "X-Signature"} {
					assert.Equal(t, credentials, seenHeader(server, header), header)
				}
				assert.Equal(t, referers, seenHeader(server, "Referer"))
			})
		})
	}
}

func TestAStrangerCannotRedirectToDefaultHeaders(t *testing.T) {
	withServer(t, func(t *testing.T, server *httptestutil.Server, base steady.Option) {
		server.Script(redirects("http://a.test/v1/admin")...)
		get(t, clientOf(t, parse(t, oneClient, base), "a"), "http://b.test/")
		assert.Equal(t, []string{"", ""}, seenHeader(server, "X-Key"))
	})
}

func TestADowngradeGetsNoSecrets(t *testing.T) {
	var sent http.Header
	base := httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		if sent = req.Header; req.URL.Scheme == "https" {
			return &http.Response{StatusCode: http.StatusFound, Header: http.Header{"Location": {"http://a.test/"}}, Body: http.NoBody}, nil
		}
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
	})
	registry := parse(t, strings.Replace(oneClient, "http:", "https:", 1), steady.WithBase(base))
	get(t, clientOf(t, registry, "a"), "items?token=1", "Authorization", "key")
	assert.Empty(t, sent)
}

func TestCheckRedirectIsTheCallers(t *testing.T) {
	withServer(t, func(t *testing.T, server *httptestutil.Server, base steady.Option) {
		registry := parse(t, oneClient, base)
		client := clientOf(t, registry, "a")
		server.Script(redirects("2")...)
		client.CheckRedirect = func(req *http.Request, _ []*http.Request) error {
			req.URL.RawQuery = "added"
			req.Header.Del("Authorization")
			return nil
		}
		get(t, client, "items/1", "Authorization", "key", "Referer", "own")
		assert.Equal(t, []string{"a.test/v1/items/1", "a.test/v1/items/2?added"}, seenURLs(server))
		assert.Equal(t, []string{"key", ""}, seenHeader(server, "Authorization"))
		assert.Equal(t, []string{"own", "own"}, seenHeader(server, "Referer"))

		server.Script(redirects("2")...)
		client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		resp := get(t, client, "items/1")
		location, err := resp.Location()
		require.NoError(t, err)
		assert.Equal(t, "http://a.test/v1/items/2", location.String())
		assert.Equal(t, "2", resp.Header.Get("Location"))
		assert.Nil(t, clientOf(t, registry, "a").CheckRedirect)
	})
}

func TestTheTotalTimeoutSpansRedirects(t *testing.T) {
	for _, location := range []string{"next", "http://a.test/next", "//b.test/next"} {
		withServer(t, func(t *testing.T, server *httptestutil.Server, base steady.Option) {
			server.Script(httptestutil.Delay(2*time.Second, redirects(location)[0]))
			client := clientOf(t, parse(t, "defaults: {total_timeout: 5s}\n"+oneClient, base), "a")
			req, err := http.NewRequest(http.MethodGet, "items", nil)
			require.NoError(t, err)
			start := time.Now()
			_, err = client.Do(steady.SafeToRepeat(req))
			assert.ErrorIs(t, err, steady.ErrTotalTimeout)
			assert.Equal(t, 5*time.Second, time.Since(start))
		})
	}
}

func TestSafeToRepeatSurvivesTheBaseURL(t *testing.T) {
	withServer(t, func(t *testing.T, server *httptestutil.Server, base steady.Option) {
		client := clientOf(t, parse(t, oneClient, base), "a")
		req, err := http.NewRequest(http.MethodPost, "orders", strings.NewReader("order"))
		require.NoError(t, err)
		server.Script(httptestutil.Status(503), httptestutil.Respond(307, "", "Location", "moved"), httptestutil.Status(503))
		resp, err := client.Do(steady.SafeToRepeat(req))
		require.NoError(t, err)
		resp.Body.Close()
		// The permission covers the request, and not the redirect.
		assert.Equal(t, []string{"a.test/v1/orders", "a.test/v1/orders", "a.test/v1/moved"}, seenURLs(server))
		assert.Equal(t, "order", string(server.Requests()[2].Body))
	})
}

func TestCookieJar(t *testing.T) {
	withServer(t, func(t *testing.T, server *httptestutil.Server, base steady.Option) {
		jar, err := cookiejar.New(nil)
		require.NoError(t, err)
		setup := clients.Setup{Options: []steady.Option{base}, Clients: map[string]clients.Client{"a": {Jar: jar}}}
		registry, err := setup.Parse([]byte(oneClient))
		require.NoError(t, err)
		server.Script(append([]http.Handler{
			httptestutil.Respond(302, "", "Location", "http://a.test/v1/home", "Set-Cookie", "session=new"),
		}, redirects("/outside", "http://b.test/v1/")...)...)

		get(t, clientOf(t, registry, "a"), "login", "Cookie", "own=1; session=old")
		require.NoError(t, registry.ReloadFrom([]byte(oneClient)))
		get(t, clientOf(t, registry, "a"), "items")
		assert.Equal(t, []string{"own=1; session=old", "own=1; session=new", "own=1", "", "session=new"}, seenHeader(server, "Cookie"))
		assert.Len(t, jar.Cookies(&url.URL{Scheme: "http", Host: "a.test", Path: "/v1/"}), 1)
	})
}

func TestANamedClientIsASoundRoundTripper(t *testing.T) {
	httptestutil.TestLayer(t, func(next http.RoundTripper) http.RoundTripper {
		jar, err := cookiejar.New(nil) // so that every request is rewritten
		require.NoError(t, err)
		registry, err := clients.Setup{Clients: map[string]clients.Client{
			"a": {Jar: jar, Options: []steady.Option{steady.WithBase(next)}},
		}}.New()
		require.NoError(t, err)
		return clientOf(t, registry, "a").Transport
	})
}

// Otherwise a call made as one user would go on as the service.
func TestADefaultHeaderDoesNotStandInForOneThatARedirectDropped(t *testing.T) {
	withServer(t, func(t *testing.T, server *httptestutil.Server, base steady.Option) {
		client := clientOf(t, parse(t, "clients: {a: {base_url: 'http://a.test', headers: {Authorization: service, X-Tenant: shop}}}", base), "a")
		server.Script(redirects("http://a.test/2")...)
		get(t, client, "http://user:pass@a.test/1")

		client.CheckRedirect = func(req *http.Request, _ []*http.Request) error {
			req.Header.Del("Authorization")
			return nil
		}
		server.Script(redirects("2")...)
		get(t, client, "1", "Authorization", "user")

		assert.Equal(t, []string{"Basic dXNlcjpwYXNz", "", "user", ""}, seenHeader(server, "Authorization"))
		assert.Equal(t, []string{"shop", "shop", "shop", "shop"}, seenHeader(server, "X-Tenant"))
	})
}
