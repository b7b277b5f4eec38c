package steady_test

import (
	"bytes"
	"context"
	"errors"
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

// tricklingUpload yields n bytes, one every seven seconds.
func tricklingUpload(t *testing.T, n int) io.Reader {
	r, w := io.Pipe()
	go func() {
		defer w.Close()
		for range n {
			select {
			case <-time.After(7 * time.Second):
				_, _ = w.Write([]byte("x"))
			case <-t.Context().Done():
				return
			}
		}
	}()
	return r
}

func TestUploadProgressRestartsTheAttemptTimeoutButNotTheTotal(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		r := s.do("POST", tricklingUpload(t, 20))
		requireOurTimeout(t, r.err, steady.ErrTotalTimeout)
		assert.Equal(t, 30*time.Second, r.took)
		assert.Zero(t, s.breaker().Failures, "a slow source is not the host's fault")

		s.use(func(o *steady.Options) { o.TotalTimeout = 0 })
		assert.Equal(t, 200, s.do("POST", tricklingUpload(t, 20)).status)
	})
}

func TestUploadThatTheHostDoesNotReadIsItsFault(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.Script(httptestutil.Hang())
		r := s.do("POST", bytes.NewReader(make([]byte, 4<<20)))
		requireOurTimeout(t, r.err, steady.ErrAttemptTimeout)
		assert.Equal(t, 1, s.breaker().Failures)
	})
}

func TestUploadSourceThatBlocksIsClosed(t *testing.T) {
	for name, c := range map[string]struct{ deadline, took time.Duration }{
		"by our timeout":           {time.Hour, 10 * time.Second},
		"by the caller's deadline": {2 * time.Second, 2 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				ctx, cancel := context.WithTimeout(t.Context(), c.deadline)
				defer cancel()
				source, w := io.Pipe()
				r := send(s.client, newRequest(ctx, "POST", s.URL, source))
				require.Error(t, r.err)
				assert.Equal(t, c.took, r.took)
				_, err := w.Write([]byte("x"))
				require.ErrorIs(t, err, io.ErrClosedPipe)
				assert.Zero(t, s.breaker().Failures)
			})
		})
	}
}

func TestUploadSourceThatBlocksIsClosedAfterAnEarlyAnswer(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.Script(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Connection", "close")
			http.Error(w, "too large", http.StatusRequestEntityTooLarge)
		}))
		source, w := io.Pipe()
		defer w.Close()
		assert.Equal(t, 413, s.do("POST", source).status)
		time.Sleep(time.Second)
		_, err := w.Write([]byte("x"))
		require.ErrorIs(t, err, io.ErrClosedPipe)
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

func TestUploadResentByNetHTTPIsStillWatched(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		base := s.Transport()
		s.use(withoutRetries, func(o *steady.Options) { o.TotalTimeout = 0 }, steady.WithBase(httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			again := *req // as net/http does after GOAWAY or on a stale connection
			req.Body.Close()
			again.Body, _ = req.GetBody()
			return base.RoundTrip(&again)
		})))
		req := newRequest(t.Context(), "PUT", s.URL, io.MultiReader(strings.NewReader("x")))
		req.GetBody = func() (io.ReadCloser, error) { return tricklingUpload(t, 3).(io.ReadCloser), nil }
		require.NoError(t, send(s.client, req).err)
	})
}

func TestUploadThatCloseCannotUnblockStillTimesOut(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		source, feed := io.Pipe()
		defer feed.Close()
		r := s.do(http.MethodPost, io.NopCloser(source))
		requireOurTimeout(t, r.err, steady.ErrAttemptTimeout)
		assert.Equal(t, 10*time.Second, r.took)
		inFlight, _ := s.transport.InFlight()
		assert.Zero(t, inFlight)
		assert.Zero(t, s.transport.Breakers().List()[0].Failures)
	})
}

func TestUploadThatCloseCannotUnblockTimesOutThoughItHasGetBody(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		source, feed := io.Pipe()
		defer time.AfterFunc(time.Hour, func() { feed.Close() }).Stop()
		defer feed.Close()
		client, transport := newClient(t, server.Transport())
		req := newRequest(t.Context(), "QUERY", server.URL, io.NopCloser(source))
		req.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(source), nil }

		r := send(client, req)
		requireOurTimeout(t, r.err, steady.ErrAttemptTimeout)
		assert.Equal(t, 10*time.Second, r.took)
		assert.Zero(t, transport.Breakers().List()[0].Failures)
	})
}

// A patientSource blocks in Read until it is released, and its Close waits for that.
type patientSource struct{ released <-chan time.Time }

func (s patientSource) Read([]byte) (int, error) { <-s.released; return 0, io.EOF }
func (s patientSource) Close() error             { <-s.released; return nil }

func TestUploadIsNotRewoundBeforeItHasClosed(t *testing.T) {
	for closesAfter, want := range map[time.Duration]time.Duration{5 * time.Second: 5 * time.Second, time.Hour: 30 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			released, start := make(chan time.Time), time.Now()
			time.AfterFunc(closesAfter, func() { close(released) })
			defer func() { <-released }()
			client, _ := newClient(t, httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
				if strategies.ResendCount(req.Context()) > 0 {
					req.Body.Close()
					return &http.Response{StatusCode: http.StatusOK}, nil
				}
				go io.Copy(io.Discard, req.Body) //nolint:errcheck // an early answer leaves the upload running
				synctest.Wait()
				return &http.Response{StatusCode: http.StatusServiceUnavailable}, nil
			}))
			req := newRequest(t.Context(), "QUERY", "http://api.test/", patientSource{released})
			req.GetBody = func() (io.ReadCloser, error) {
				assert.GreaterOrEqual(t, time.Since(start), closesAfter)
				return http.NoBody, nil
			}

			r := send(client, req)
			assert.Equal(t, want, r.took)
			assert.Equal(t, closesAfter == time.Hour, errors.Is(r.err, steady.ErrTotalTimeout))
		})
	}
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

func TestUploadThatATimeoutClosesNeverPassesForWhole(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		read := make(chan error, 1)
		client, _ := newClient(t, httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			_, err := io.ReadAll(req.Body)
			read <- err
			return nil, req.Context().Err()
		}))
		rest, feed := io.Pipe()
		r := send(client, newRequest(t.Context(), http.MethodPost, "http://api.test/", politeBody{rest, feed}))
		requireOurTimeout(t, r.err, steady.ErrAttemptTimeout)
		assert.ErrorIs(t, <-read, http.ErrBodyReadAfterClose)
	})
}
