package integration_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/mccutchen/go-httpbin/v2/httpbin"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func serveHttpbin(t *testing.T, config httptestutil.Config) *httptestutil.Server {
	return serve(t, config, httpbin.New(httpbin.WithMaxDuration(time.Minute)))
}

func TestHttpbinStatuses(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		server := serveHttpbin(t, config)
		for status, attempts := range map[int]int{
			200: 1, 204: 1, 304: 1, 400: 1, 401: 1, 404: 1, 409: 1, 418: 1, 429: 1,
			408: 4, 500: 4, 501: 4, 502: 4, 503: 4, 504: 4,
		} {
			for method, want := range map[string]int{"GET": attempts, "HEAD": attempts, "POST": 1, "PUT": 1, "DELETE": 1} {
				p, before := newProbe(t, reaching(t, server)), len(server.Requests())
				got := mustFetch(t, p.client, request(t, method, fmt.Sprint(server.URL, "/status/", status), nil))
				assert.Equal(t, status, got.StatusCode)
				assert.Equal(t, want, len(server.Requests())-before, "%s %d", method, status)
			}
		}
	})
}

func TestHttpbinDripOutlivesTheTimeouts(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		server := serveHttpbin(t, config)
		p := newProbe(t, reaching(t, server), ampleTimeouts)

		got := mustFetch(t, p.client, get(t, fmt.Sprint(server.URL, "/drip?delay=0&numbytes=20&duration=", ample+2*brief)))
		assert.Len(t, got.body, 20)
		assert.Equal(t, 1, p.attempts())
	})
}

func TestHttpbinDripMeetsTheLimitsOnBodies(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		server := serveHttpbin(t, config)
		for want, limit := range map[error]steady.Option{
			steady.ErrBodyIdleTimeout: func(o *steady.Options) { o.BodyIdleTimeout = brief },
			steady.ErrTotalTimeout:    func(o *steady.Options) { o.TotalTimeout, o.TotalTimeoutCoversBody = ample, true },
		} {
			got, err := fetch(newProbe(t, reaching(t, server), limit).client, get(t, server.URL+"/drip?delay=0&numbytes=2&duration=50s"))
			assert.ErrorIs(t, err, want)
			assert.Equal(t, "*", string(got.body))
		}
	})
}

func TestHttpbinDrippingErrorDoesNotHoldUpTheRetry(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		server := serveHttpbin(t, config)
		p := newProbe(t, reaching(t, server))

		resp, err := p.client.Do(get(t, server.URL+"/drip?delay=0&numbytes=2&duration=50s&code=503"))
		require.NoError(t, err)
		defer resp.Body.Close()
		assert.Equal(t, http.StatusServiceUnavailable, resp.StatusCode)
		assert.Len(t, server.Requests(), 4)
	})
}

func TestHttpbinRedirects(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		server := serveHttpbin(t, config)
		p := newProbe(t, reaching(t, server), bodyLayers, func(o *steady.Options) { o.Concurrency.Limit = 1 })

		var report steady.Report
		req := get(t, server.URL+"/redirect/5")
		got := mustFetch(t, p.client, req.WithContext(steady.PerRequest(req.Context(), steady.RequestOptions{Report: &report})))
		assert.Equal(t, "/get", got.Request.URL.Path)
		assert.Equal(t, 6, report.Attempts)

		for status, want := range map[int]struct{ Method, Data string }{303: {"GET", ""}, 307: {"POST", "order"}, 308: {"POST", "order"}} {
			post := request(t, http.MethodPost, fmt.Sprint(server.URL, "/redirect-to?url=/anything&status_code=", status), strings.NewReader("order"))
			post.Header.Set("Content-Type", "text/plain")
			var echoed struct{ Method, Data string }
			require.NoError(t, json.Unmarshal(mustFetch(t, p.client, post).body, &echoed))
			assert.Equal(t, want, echoed, status)
		}
		assert.Equal(t, 1, server.Connections())
	})
}

func TestHttpbinRedirectsShareTheTotalTimeout(t *testing.T) {
	t.Parallel()
	server := serveHttpbin(t, http1)
	p := newProbe(t, reaching(t, server), func(o *steady.Options) { o.TotalTimeout = 3 * brief })
	p.client.CheckRedirect = func(*http.Request, []*http.Request) error {
		time.Sleep(brief)
		return nil
	}

	_, err := fetch(p.client, get(t, server.URL+"/redirect/8"))
	assert.ErrorIs(t, err, steady.ErrTotalTimeout)
	assert.LessOrEqual(t, len(server.Requests()), 3)
}

func TestHttpbinGzipAndTrailers(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		server := serveHttpbin(t, config)
		for _, p := range []*probe{newProbe(t, reaching(t, server)), newProbe(t, reaching(t, server), bodyLayers)} {
			got := mustFetch(t, p.client, get(t, server.URL+"/gzip"))
			assert.True(t, got.Uncompressed)
			assert.Contains(t, string(got.body), `"gzipped": true`)

			req := get(t, server.URL+"/gzip")
			req.Header.Set("Accept-Encoding", "gzip")
			assert.True(t, bytes.HasPrefix(mustFetch(t, p.client, req).body, []byte{0x1f, 0x8b}), "still compressed")

			assert.Equal(t, "abc", mustFetch(t, p.client, get(t, server.URL+"/trailers?Checksum=abc")).Trailer.Get("Checksum"))
		}
	})
}

func TestHttpbinStreamsArriveWhole(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		server := serveHttpbin(t, config)
		p := newProbe(t, reaching(t, server), func(o *steady.Options) { o.Buffer.MaxBytes = 1000 })

		assert.Equal(t, 50, bytes.Count(mustFetch(t, p.client, get(t, server.URL+"/stream/50")).body, []byte("\n")))
		url := server.URL + "/stream-bytes/50000?seed=1&chunk_size=333"
		want := mustFetch(t, &http.Client{Transport: server.Transport()}, get(t, url)).body
		require.Len(t, want, 50000)
		assert.Equal(t, digest(want), digest(mustFetch(t, p.client, get(t, url)).body))
	})
}

func TestHttpbinEventsAreNeitherBufferedNorHeldToTheBodysLimit(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		server := serveHttpbin(t, config)
		p := newProbe(t, reaching(t, server), bodyLayers, func(o *steady.Options) {
			o.BodyIdleTimeout, o.StreamIdleTimeout = time.Millisecond, ample
		})

		start := time.Now()
		resp, err := p.client.Do(get(t, server.URL+"/sse?count=2&duration=50s"))
		require.NoError(t, err)
		defer resp.Body.Close()
		events, err := io.ReadAll(resp.Body)
		assert.Equal(t, 1, bytes.Count(events, []byte("data:")))
		assert.ErrorIs(t, err, steady.ErrBodyIdleTimeout)
		assert.ErrorContains(t, err, "StreamIdleTimeout")
		assert.GreaterOrEqual(t, time.Since(start), ample)
		assert.Empty(t, p.seen(strategies.EventResume))
	})
}
