package steady_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func requireOurTimeout(t *testing.T, err, sentinel error) {
	t.Helper()
	require.ErrorIs(t, err, sentinel)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.NotErrorIs(t, err, context.Canceled)
	outermost, ok := err.(net.Error) //nolint:errorlint // url.Error, too, asks only the outermost error
	require.True(t, ok && outermost.Timeout(), "%v", err)
}

func TestTimeoutsEndACallToTheInstant(t *testing.T) {
	const second = time.Second
	stall := httptestutil.Stall(200, "half")
	for name, c := range map[string]struct {
		step   http.Handler
		option steady.Option
		want   error
		took   time.Duration
		names  string
	}{
		"total": {httptestutil.Hang(), exactWaits, steady.ErrTotalTimeout, 30 * second, "TotalTimeout is 30s"},
		"3 s in all with 1 s attempts": {
			httptestutil.Hang(), func(o *steady.Options) { o.TotalTimeout, o.AttemptTimeout, o.Retry.Delay = 3*second, second, second/4 },
			steady.ErrTotalTimeout, 3 * second, "TotalTimeout is 3s",
		},
		"the sooner of two": {httptestutil.Hang(), func(o *steady.Options) { o.TotalTimeout = second }, steady.ErrTotalTimeout, second, "TotalTimeout"},
		"attempt":           {httptestutil.Hang(), withoutRetries, steady.ErrAttemptTimeout, 10 * second, "AttemptTimeout is 10s"},
		"each attempt":      {httptestutil.Hang(), func(o *steady.Options) { o.TotalTimeout = 0 }, steady.ErrAttemptTimeout, 43 * second, "AttemptTimeout"},
		"body idle":         {stall, exactWaits, steady.ErrBodyIdleTimeout, 60 * second, "BodyIdleTimeout is 1m0s"},
		"stream idle": {
			dripStep(1, time.Hour, "text/event-stream"), func(o *steady.Options) { o.StreamIdleTimeout = 90 * second },
			steady.ErrBodyIdleTimeout, 90 * second, "StreamIdleTimeout is 1m30s",
		},
		"total, covering the body": {
			dripStep(99, 7*second, "text/plain"), func(o *steady.Options) { o.TotalTimeoutCoversBody = true },
			steady.ErrTotalTimeout, 30 * second, "TotalTimeout",
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.use(c.option)
				s.Script(c.step)
				r := s.get()
				requireOurTimeout(t, r.err, c.want)
				assert.Equal(t, c.took, r.took)
				require.ErrorContains(t, r.err, c.names)
				assert.NotEmpty(t, s.heard(strategies.EventTimeout))
			})
		})
	}
}

func TestTimeoutsSpareWhatIsAlive(t *testing.T) {
	for name, step := range map[string]http.Handler{
		"a slow download":       dripStep(3, 59*time.Second, "text/plain"),
		"a silent event stream": dripStep(3, time.Hour, "Text/Event-Stream; charset=utf-8"),
		"a silent gRPC stream":  dripStep(3, time.Hour, "application/grpc+proto"),
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.Script(step)
				r := s.get()
				require.NoError(t, r.err)
				assert.Equal(t, "xxx", r.body)
			})
		})
	}
}

func TestTimeoutsOfZeroAreOff(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(func(o *steady.Options) { o.TotalTimeout, o.AttemptTimeout, o.BodyIdleTimeout = 0, 0, 0 })
		s.Script(httptestutil.Delay(time.Hour, dripStep(1, time.Hour, "text/plain")))
		assert.Equal(t, "x", s.get().body)
	})
}

func TestTimeoutOfABodyDoesNotCountTheCallersPauses(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.Script(dripStep(2, time.Second, "text/plain"))
		resp, err := s.client.Get(s.URL)
		require.NoError(t, err)
		defer resp.Body.Close()
		for range 2 {
			time.Sleep(time.Hour)
			_, err = io.ReadFull(resp.Body, make([]byte, 1))
			require.NoError(t, err)
		}
	})
}

func TestTimeoutOfTheCallerBindsTheBody(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.Script(httptestutil.Stall(200, "half"))
		r := s.within(45 * time.Second)
		require.ErrorIs(t, r.err, context.DeadlineExceeded)
		require.NotErrorIs(t, r.err, steady.ErrBodyIdleTimeout)
		assert.Equal(t, 45*time.Second, r.took)
	})
}

func TestTimeoutSpansRedirects(t *testing.T) {
	hop := httptestutil.Delay(8*time.Second, httptestutil.Respond(302, "", "Location", "/next"))
	for _, clientTimeout := range []time.Duration{0, time.Hour} {
		onStage(t, func(t *testing.T, s *stage) {
			s.client.Timeout = clientTimeout
			s.Script(hop)
			r := s.get()
			requireOurTimeout(t, r.err, steady.ErrTotalTimeout)
			assert.Equal(t, 30*time.Second, r.took)
		})
	}
}

func TestTimeoutOfARedirectIsNotInheritedThroughItsContext(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		s.Script(httptestutil.Respond(302, "", "Location", "/next"), httptestutil.Status(200))
		ctx := s.get().resp.Request.Context()
		time.Sleep(time.Minute)
		assert.Equal(t, 200, get(ctx, s.client, s.URL).status)
	})
}

func TestTimeoutOfTheClientEndsTheCall(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.client.Timeout = 3 * time.Second
		s.Script(httptestutil.Hang())
		for range 10 { // http.Client's two timers race
			r := s.get()
			require.ErrorIs(t, r.err, context.DeadlineExceeded)
			assert.Equal(t, 3*time.Second, r.took)
			s.transport.Breakers().ResetAll()
		}
		assert.Equal(t, 10, s.hits())
		assert.Empty(t, s.heard(strategies.EventRetry))

		s.Script(httptestutil.RetryAfter(503, 5*time.Second))
		r := s.get()
		assert.Equal(t, 503, r.status)
		assert.Zero(t, r.took)
	})
}

func TestTimeoutsSpareAnUpgradedConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := httptestutil.NewServer(httptestutil.Config{InMemory: true}, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := w.(http.Hijacker).Hijack()
			defer conn.Close()
			_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
			_, _ = io.Copy(conn, conn)
		}))
		defer server.Close()
		client, _ := newClient(t, server.Transport(), func(o *steady.Options) { o.TotalTimeoutCoversBody = true })
		req := newRequest(t.Context(), "GET", server.URL, nil)
		req.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"echo"}}
		resp, err := client.Do(req)
		require.NoError(t, err)
		defer resp.Body.Close()

		time.AfterFunc(time.Hour, func() {
			_, _ = io.WriteString(resp.Body.(io.Writer), "ping")
			assert.NoError(t, resp.Body.(interface{ CloseWrite() error }).CloseWrite())
		})
		echo, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, "ping", string(echo))
	})
}

func TestDefaultBaseReplacesABlackHoledConnectionWithinOneCall(t *testing.T) {
	for _, config := range []httptestutil.Config{{InMemory: true}, {InMemory: true, HTTP2: true}, {InMemory: true, HTTP2: true, TLS: true}} {
		for _, idle := range []time.Duration{0, 5 * time.Second, 15 * time.Second} {
			t.Run(config.String()+" after "+idle.String(), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					server := httptestutil.NewServer(config)
					defer server.Close()
					base := steady.DefaultBase()
					server.Connect(base)
					client, _ := newClient(t, base)
					require.Equal(t, 200, get(t.Context(), client, server.URL).status)
					synctest.Wait()
					server.BlackHole()
					time.Sleep(idle)

					r := get(t.Context(), client, server.URL)
					require.NoError(t, r.err)
					assert.Less(t, r.took, 30*time.Second)
					assert.Equal(t, 2, server.Connections())
				})
			})
		}
	}
}

func TestTimeoutBoundsTheBodyOfARedirect(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.Script(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Location", "/next")
			w.WriteHeader(302)
			dripStep(100, 50*time.Second, "text/plain").ServeHTTP(w, r)
		}))
		r := s.get()
		requireOurTimeout(t, r.err, steady.ErrTotalTimeout)
		assert.Equal(t, 30*time.Second, r.took)
	})
}

// A politeBody calls it the end when it is closed, given a pipe's writer as its Closer.
type politeBody struct {
	io.Reader
	io.Closer
}

func politeBase(status int, closes *atomic.Int32) http.RoundTripper {
	return httptestutil.RoundTripFunc(func(*http.Request) (*http.Response, error) {
		rest, feed := io.Pipe()
		body := politeBody{io.MultiReader(strings.NewReader("half"), rest), countedCloser{feed, closes}}
		return &http.Response{StatusCode: status, ContentLength: -1, Body: body}, nil
	})
}

type countedCloser struct {
	io.Closer
	closes *atomic.Int32
}

func (c countedCloser) Close() error {
	c.closes.Add(1)
	return c.Closer.Close()
}

func TestTimeoutOfABodyNeverPassesForItsEnd(t *testing.T) {
	for want, option := range map[error]steady.Option{
		steady.ErrBodyIdleTimeout: func(*steady.Options) {},
		steady.ErrTotalTimeout:    func(o *steady.Options) { o.TotalTimeoutCoversBody = true },
	} {
		synctest.Test(t, func(t *testing.T) {
			client, _ := newClient(t, politeBase(http.StatusOK, new(atomic.Int32)), option)
			r := get(t.Context(), client, "http://api.test/")
			assert.Equal(t, "half", r.body)
			requireOurTimeout(t, r.err, want)
		})
	}
}

func TestTimeoutOfABodyThatIgnoresTheContextOutlivesTheCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newClient(t, politeBase(http.StatusOK, new(atomic.Int32)))
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		resp, err := client.Do(newRequest(ctx, http.MethodGet, "http://api.test/", nil))
		require.NoError(t, err)
		defer resp.Body.Close()
		defer time.AfterFunc(time.Hour, func() { resp.Body.Close() }).Stop()

		start := time.Now()
		_, err = io.ReadAll(resp.Body)
		assert.Equal(t, time.Minute, time.Since(start))
		requireOurTimeout(t, err, steady.ErrBodyIdleTimeout)
	})
}

func TestTimeoutsThatAreOffLeaveAStalledBodyClosedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var closes atomic.Int32
		client, _ := newClient(t, politeBase(http.StatusServiceUnavailable, &closes), func(o *steady.Options) {
			o.TotalTimeout, o.AttemptTimeout, o.BodyIdleTimeout, o.Retry.MaxRetries = 0, 0, 0, 1
		})
		resp, err := client.Do(newRequest(t.Context(), http.MethodGet, "http://api.test/", nil))
		require.NoError(t, err)
		defer resp.Body.Close()
		assert.EqualValues(t, 1, closes.Load())
	})
}

// A slowCloser takes a second to return.
type slowCloser struct{ io.Closer }

func (c slowCloser) Close() error {
	defer time.Sleep(time.Second)
	return c.Closer.Close()
}

func slowToCloseBase(*http.Request) (*http.Response, error) {
	rest, feed := io.Pipe()
	return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: politeBody{rest, slowCloser{feed}}}, nil
}

func TestTimeoutOfABodyLeavesItClosedWhenCloseReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newClient(t, httptestutil.RoundTripFunc(slowToCloseBase))
		start := time.Now()
		requireOurTimeout(t, get(t.Context(), client, "http://api.test/").err, steady.ErrBodyIdleTimeout)
		assert.Equal(t, time.Minute+time.Second, time.Since(start))
	})
}

func TestTimeoutOfACallDoesNotWaitForASlowClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _ := newClient(t, httptestutil.RoundTripFunc(slowToCloseBase), func(o *steady.Options) {
			o.TotalTimeout, o.Buffer.MaxBytes = time.Second, 100
		})
		r := get(t.Context(), client, "http://api.test/")
		requireOurTimeout(t, r.err, steady.ErrTotalTimeout)
		assert.Equal(t, time.Second, r.took)
		time.Sleep(time.Second)
	})
}

func TestTimeoutOfAnotherCallAsTheCauseIsNotReportedAgain(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.Script(httptestutil.Stall(http.StatusOK, "half"))
		timeout := s.get().err
		requireOurTimeout(t, timeout, steady.ErrBodyIdleTimeout)

		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(time.Second, func() { cancel(timeout) })
		require.Error(t, get(ctx, s.client, s.URL).err)
		assert.Len(t, s.heard(strategies.EventTimeout), 1)
	})
}
