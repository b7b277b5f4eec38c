package integration_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/http/httputil"
	"net/textproto"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

// A gateway is a ReverseProxy on a probe, with a plain client in front of it.
type gateway struct {
	*probe
	url    string
	caller *http.Client
	errors chan error
}

func startGateway(t *testing.T, backend *httptestutil.Server, options ...steady.Option) *gateway {
	target, err := url.Parse(backend.URL)
	require.NoError(t, err)
	g := &gateway{probe: newProbe(t, append([]steady.Option{reaching(t, backend)}, options...)...), errors: make(chan error, 10)}
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, proxy.ErrorLog = g.Transport, log.New(io.Discard, "", 0)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		g.errors <- err
		w.WriteHeader(http.StatusBadGateway)
	}
	front := listen(t, proxy)
	g.url, g.caller = front.URL, front.Client()
	g.caller.Transport.(*http.Transport).ExpectContinueTimeout = patience
	return g
}

// dial opens a raw connection to the gateway and sends the start of a request.
func (g *gateway) dial(t *testing.T, start string) *net.TCPConn {
	var dialer net.Dialer
	ctx := testContext(t)
	conn, err := dialer.DialContext(ctx, "tcp", strings.TrimPrefix(g.url, "http://"))
	require.NoError(t, err)
	context.AfterFunc(ctx, func() { conn.Close() })
	_, err = io.WriteString(conn, start)
	require.NoError(t, err)
	return conn.(*net.TCPConn)
}

func TestReverseProxyRetriesReadsButNeverABody(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		backend := serve(t, config, unavailable(), httptestutil.Respond(200, "hello"), unavailable())
		g := startGateway(t, backend, func(o *steady.Options) { o.Retry.Writes = steady.WritesAlways })

		assert.Equal(t, "hello", string(mustFetch(t, g.caller, get(t, g.url)).body))
		got := mustFetch(t, g.caller, request(t, http.MethodPut, g.url, strings.NewReader("order")))
		assert.Equal(t, "status 503", string(got.body))
		assert.Len(t, backend.Requests(), 2+1)
		assert.Equal(t, []strategies.Reason{strategies.ReasonOneShotBody}, g.reasons(strategies.EventRetryWithheld))
	})
}

func TestReverseProxyGetsTypedErrorsKeyedByTheBackend(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		backend := serve(t, config, httptestutil.Hang())
		g := startGateway(t, backend, openingAfter(1), func(o *steady.Options) { o.AttemptTimeout = brief })

		mustFetch(t, g.caller, get(t, g.url))
		assert.ErrorIs(t, <-g.errors, steady.ErrAttemptTimeout)
		other := get(t, g.url)
		other.Host = "another.example"
		mustFetch(t, g.caller, other)
		var refused *steady.RefusedError
		require.ErrorAs(t, <-g.errors, &refused)
		assert.Equal(t, backend.URL, refused.Key)
	})
}

func TestReverseProxyForwardsHintsAndTrailers(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		hinting := func(status int) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				w.WriteHeader(http.StatusEarlyHints)
				w.Header().Set("Trailer", "Declared")
				w.WriteHeader(status)
				fmt.Fprint(w, status)
				w.(http.Flusher).Flush() // with a Content-Length, HTTP/1.1 has no place for trailers
				w.Header().Set("Declared", fmt.Sprint("d", status))
				w.Header().Set(http.TrailerPrefix+"Undeclared", fmt.Sprint("u", status))
			})
		}
		g := startGateway(t, serve(t, config, hinting(503), hinting(200)), bodyLayers)

		var hints []int
		req := get(t, g.url)
		got := mustFetch(t, g.caller, req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
			Got1xxResponse: func(status int, _ textproto.MIMEHeader) error {
				hints = append(hints, status)
				return nil
			},
		})))
		assert.Equal(t, "200", string(got.body))
		assert.Equal(t, []int{103, 103}, hints, "one from each attempt")
		assert.Equal(t, http.Header{"Declared": {"d200"}, "Undeclared": {"u200"}}, got.Trailer)
	})
}

func TestReverseProxyKeepsExpectContinue(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		backend, content := serve(t, config, answerDigest, refuseUnread), noise(1, 1<<20)
		base := baseOf(backend)
		base.ExpectContinueTimeout = patience
		g := startGateway(t, backend, steady.WithBase(base))
		put := func() (got reply, unread int) {
			source := bytes.NewReader(content)
			req := request(t, http.MethodPut, g.url, source)
			req.Header.Set("Expect", "100-continue")
			return mustFetch(t, g.caller, req), source.Len()
		}

		assert.Equal(t, digest(content), string(mustFetch(t, g.caller, request(t, http.MethodPut, g.url, bytes.NewReader(content))).body))
		got, unread := put()
		assert.Equal(t, http.StatusServiceUnavailable, got.StatusCode)
		assert.Equal(t, len(content), unread)

		backend.Script(answerDigest)
		got, _ = put()
		assert.Equal(t, digest(content), string(got.body))
	})
}

func TestReverseProxyStreamsEventsAsTheyCome(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		backend := serve(t, config, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, "data: first\n\n")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}))
		g := startGateway(t, backend, bodyLayers)

		resp, err := g.caller.Do(get(t, g.url))
		require.NoError(t, err)
		defer resp.Body.Close()
		line, err := bufio.NewReader(resp.Body).ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, "data: first\n", line)
	})
}

func TestReverseProxyUpgradeOutlivesTheTimeoutsAndHalfCloses(t *testing.T) {
	t.Parallel()
	backend := serve(t, http1, unavailable(), http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: shout\r\n\r\n")
		heard, _ := io.ReadAll(buffered) // until the half-close
		fmt.Fprint(conn, strings.ToUpper(string(heard)))
	}))
	// ReverseProxy closes an upgraded body in its own time, so the base does not check it.
	g := startGateway(t, backend, steady.WithBase(baseOf(backend)), bodyLayers, ampleTimeouts, func(o *steady.Options) { o.TotalTimeoutCoversBody = true })

	conn := g.dial(t, "GET / HTTP/1.1\r\nHost: gateway\r\nConnection: Upgrade\r\nUpgrade: shout\r\n\r\n")
	reader := bufio.NewReader(conn)
	resp, err := http.ReadResponse(reader, nil)
	require.NoError(t, err)
	require.Equal(t, http.StatusSwitchingProtocols, resp.StatusCode)

	outlastTimeouts()
	fmt.Fprint(conn, "hello")
	require.NoError(t, conn.CloseWrite())
	answer, err := io.ReadAll(reader)
	require.NoError(t, err)
	assert.Equal(t, "HELLO", string(answer))
}

func TestReverseProxyDoesNotBlameTheBackendForItsCallers(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		for name, c := range map[string]struct{ start, then string }{
			"hangs up while waiting":   {start: "GET / HTTP/1.1\r\nHost: gateway\r\n\r\n"},
			"hangs up while uploading": {start: "PUT / HTTP/1.1\r\nHost: gateway\r\nContent-Length: 99999\r\n\r\n" + strings.Repeat("x", 9999)},
			"sends a bad chunk":        {"PUT / HTTP/1.1\r\nHost: gateway\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n", "nonsense\r\n"},
		} {
			backend := serve(t, config, httptestutil.Hang())
			g := startGateway(t, backend, openingAfter(1))
			conn := g.dial(t, c.start)
			eventually(t, "the request arrives", func() bool { return len(backend.Requests()) == 1 })
			if c.then == "" {
				conn.Close()
			} else {
				fmt.Fprint(conn, c.then)
			}

			require.Error(t, <-g.errors, name)
			assert.Equal(t, 1, g.attempts(), name)
			assert.Empty(t, g.seen(strategies.EventTransition), name)
			conn.Close()
		}
	})
}

func assertCallTimesOut(t *testing.T, p *probe) {
	t.Helper()
	eventually(t, "the call ends", func() bool { return len(p.seen(strategies.EventDone)) > 0 })
	assert.Equal(t, []strategies.Reason{strategies.ReasonTotalTimeout}, p.reasons(strategies.EventDone))
	assert.Zero(t, p.failures())
}

// Closing the body that ReverseProxy hands down does not unblock its Read.
func TestReverseProxyTimesOutACallerWhoseUploadStalls(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		g := startGateway(t, serve(t, config, answerDigest), func(o *steady.Options) { o.TotalTimeout = ample })
		conn := g.dial(t, "PUT / HTTP/1.1\r\nHost: gateway\r\nContent-Length: 100\r\n\r\nstart")
		defer conn.Close()

		assertCallTimesOut(t, g.probe)
	})
}
