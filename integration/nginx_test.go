package integration_test

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

const limitReq = `limit_req zone=paced; limit_req_status 429;`

// untilThrottled calls until nginx has said 429, which a stalled machine can put off.
func untilThrottled(t *testing.T, n *nginx, p *probe) (last reply, took time.Duration) {
	t.Helper()
	n.publish("page", []byte("hello"), lastYear)
	for range 20 {
		start, before := time.Now(), p.attempts()
		last = mustFetch(t, p.client, get(t, n.url("/page")))
		if p.seen(strategies.EventAttempt)[before].Status == http.StatusTooManyRequests {
			return last, time.Since(start)
		}
	}
	t.Fatal("nginx never throttled")
	return reply{}, 0
}

func TestNginxLimitReqIsWaitedOut(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		n := startNginx(t, config, limitReq+`add_header Retry-After 1 always;`)
		p := newProbe(t, n.trusted)

		got, took := untilThrottled(t, n, p)
		assert.Equal(t, "hello", string(got.body))
		assert.GreaterOrEqual(t, took, time.Second)
		assert.Contains(t, p.reasons(strategies.EventRetry), strategies.ReasonRetryAfter)
	})
}

func TestNginxLimitReqIsHandedToTheCaller(t *testing.T) {
	t.Parallel()
	for name, header := range map[string]string{"no Retry-After": "", "a long Retry-After": `add_header Retry-After 3600 always;`} {
		t.Run(name, func(t *testing.T) {
			n := startNginx(t, http1, limitReq+header)
			p := newProbe(t, n.trusted)

			got, _ := untilThrottled(t, n, p)
			assert.Equal(t, http.StatusTooManyRequests, got.StatusCode)
			assert.Contains(t, string(got.body), "429 Too Many Requests")
			assert.Empty(t, p.seen(strategies.EventRetry))
		})
	}
}

func TestNginxReloadUnderLoadFailsNoCall(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		const reloads, callers, maxCalls = 4, 8, 20_000
		generation := func(i int) string { return fmt.Sprintf(`keepalive_requests 50; return 200 "%d";`, i) }
		n := startNginx(t, config, generation(0))
		p := newProbe(t, n.trusted)

		var answered [reloads + 1]atomic.Int32
		var done atomic.Bool
		var load sync.WaitGroup
		defer load.Wait()
		defer done.Store(true)
		req := get(t, n.url("/"))
		for range callers {
			load.Go(func() {
				for i := 0; i < maxCalls && !done.Load(); i++ {
					got, err := fetch(p.client, req)
					if !assert.NoError(t, err) {
						return
					}
					from, err := strconv.Atoi(string(got.body))
					if !assert.NoError(t, err) {
						return
					}
					answered[from].Add(1)
					time.Sleep(time.Millisecond)
				}
			})
		}
		for i := range reloads + 1 {
			if i > 0 {
				n.reload(generation(i))
			}
			eventually(t, "the new workers answer", func() bool { return answered[i].Load() >= 200 })
		}
		assert.Empty(t, p.seen(strategies.EventTransition))
	})
}

// The upstream is a Unix socket, which nobody else can take while it is dead.
const toUpstream = `location / { proxy_pass http://unix:DIR/upstream; }`

func startUpstream(t *testing.T, n *nginx, handler http.Handler) {
	listener, err := net.Listen("unix", n.path("upstream"))
	require.NoError(t, err)
	server := &http.Server{Handler: handler}
	go server.Serve(listener) //nolint:errcheck // it ends with Close
	t.Cleanup(func() { server.Close() })
}

func TestNginxDeadUpstreamOpensTheBreakerUntilItIsBack(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		n := startNginx(t, config, toUpstream)
		p := newProbe(t, n.trusted, func(o *steady.Options) {
			o.Breaker.ConsecutiveFailures, o.Breaker.BreakDuration = 5, ample
		})

		got := mustFetch(t, p.client, get(t, n.url("/")))
		assert.Equal(t, http.StatusBadGateway, got.StatusCode)
		assert.Contains(t, string(got.body), "502 Bad Gateway", "the last response is unread")
		got = mustFetch(t, p.client, request(t, http.MethodPost, n.url("/"), strings.NewReader("order")))
		assert.Equal(t, http.StatusBadGateway, got.StatusCode)

		_, err := fetch(p.client, get(t, n.url("/")))
		var refused *steady.RefusedError
		require.ErrorAs(t, err, &refused)
		assert.ErrorIs(t, err, steady.ErrCircuitOpen)
		assert.Equal(t, http.StatusBadGateway, refused.LastStatus)
		assert.Equal(t, []string{"GET / 502 -", "GET / 502 -", "GET / 502 -", "GET / 502 -", "POST / 502 -"}, n.logged(5))

		startUpstream(t, n, httptestutil.Respond(http.StatusOK, "back"))
		time.Sleep(refused.RetryAfter)
		assert.Equal(t, "back", string(mustFetch(t, p.client, get(t, n.url("/"))).body))
		assert.Equal(t, strategies.StateClosed, p.Breakers().List()[0].State)
	})
}

func TestNginxHTTP2SharesOneConnectionAcrossRetries(t *testing.T) {
	t.Parallel()
	n := startNginx(t, http2, `add_header Conn $connection always; location /down { return 503; } location / { return 200; }`)
	p := newProbe(t, n.trusted)

	first := mustFetch(t, p.client, get(t, n.url("/")))
	last := mustFetch(t, p.client, get(t, n.url("/down")))
	assert.Equal(t, "HTTP/2.0", last.Proto)
	assert.Equal(t, 1+4, p.attempts())
	require.NotEmpty(t, first.Header.Get("Conn"))
	assert.Equal(t, first.Header.Get("Conn"), last.Header.Get("Conn"))
}

func TestNginxTLSMistakesAreNotRetried(t *testing.T) {
	t.Parallel()
	p := newProbe(t)

	_, err := fetch(p.client, get(t, startNginx(t, http2, "").url("/")))
	assert.ErrorAs(t, err, new(*tls.CertificateVerificationError))
	_, err = fetch(p.client, get(t, "https://"+startNginx(t, http1, "").address))
	assert.ErrorIs(t, err, http.ErrSchemeMismatch)

	assert.Equal(t, 2, p.attempts())
	assert.Zero(t, p.failures())
}

func TestNginxRangesAndConditionsPassThrough(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		n := startNginx(t, config, "")
		n.publish("file", []byte("0123456789"), lastYear)
		p := newProbe(t, n.trusted, bodyLayers)
		head := mustFetch(t, p.client, request(t, http.MethodHead, n.url("/file"), nil))
		assert.EqualValues(t, 10, head.ContentLength)

		for _, c := range []struct {
			header, value string
			status        int
			body          string
		}{
			{"Range", "bytes=2-4", http.StatusPartialContent, "^234$"},
			{"Range", "bytes=-3", http.StatusPartialContent, "^789$"},
			{"Range", "bytes=0-1,8-9", http.StatusPartialContent, `(?s)\n01\r.*\n89\r`},
			{"Range", "bytes=50-", http.StatusRequestedRangeNotSatisfiable, "416"},
			{"If-None-Match", head.Header.Get("ETag"), http.StatusNotModified, "^$"},
		} {
			req := get(t, n.url("/file"))
			req.Header.Set(c.header, c.value)
			got := mustFetch(t, p.client, req)
			assert.Equal(t, c.status, got.StatusCode, c.value)
			assert.Regexp(t, c.body, string(got.body))
		}
		assert.Equal(t, 6, p.attempts())
	})
}

func TestNginxStoresAFileUploadedAcrossARedirect(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		n := startNginx(t, config, `client_max_body_size 0; dav_methods PUT; location /old { return 307 /new; }`)
		content := noise(1, 3<<20)
		n.write("source", content)
		file, err := os.Open(n.path("source"))
		require.NoError(t, err)
		defer file.Close()

		req := request(t, http.MethodPut, n.url("/old"), nil)
		req.Header.Set("Expect", "100-continue")
		require.NoError(t, steady.SetFileBody(req, file))
		got := mustFetch(t, newProbe(t, n.trusted).client, req)
		assert.Equal(t, http.StatusCreated, got.StatusCode)
		assert.Equal(t, digest(content), digest([]byte(n.read("www/new"))))
	})
}

func TestNginxRefusalOfALargeUploadIsHealthy(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		n := startNginx(t, config, `client_max_body_size 1k; dav_methods PUT;`)
		p := newProbe(t, n.trusted, idempotentWrites, bodyLayers)

		got := mustFetch(t, p.client, request(t, http.MethodPut, n.url("/file"), bytes.NewReader(noise(1, 8<<20))))
		assert.Equal(t, http.StatusRequestEntityTooLarge, got.StatusCode)
		assert.Contains(t, string(got.body), "413 Request Entity Too Large")
		assert.Equal(t, 1, p.attempts())
		assert.Zero(t, p.failures())
	})
}
