package steady_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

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

// An unfiredDeadline has a deadline whose timer has yet to fire.
type unfiredDeadline struct {
	context.Context
	at time.Time
}

func (c unfiredDeadline) Deadline() (time.Time, bool) { return c.at, true }

func TestUploadThatTheBaseClosesAtTheCallersDeadlineIsNotTheHostsFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const patience = 2 * time.Second
		client, transport := newClient(t, httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			time.AfterFunc(patience, func() { req.Body.Close() })
			_, err := io.ReadAll(req.Body)
			return nil, err
		}))
		source, _ := io.Pipe()
		ctx := unfiredDeadline{t.Context(), time.Now().Add(patience)}
		require.Error(t, send(client, newRequest(ctx, http.MethodPost, "http://api.test/", source)).err)
		assert.Zero(t, transport.Breakers().List()[0].Failures)
	})
}
