package steady_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/httptestutil"
)

func TestIgnoredOutcomesAreNeitherRetriedNorCounted(t *testing.T) {
	query := func(s *stage, body io.Reader, length int64) reply {
		req := newRequest(s.t.Context(), "QUERY", s.URL, body)
		req.ContentLength, req.GetBody = length, func() (io.ReadCloser, error) { return http.NoBody, nil }
		return send(s.client, req)
	}
	for name, call := range map[string]func(*stage) reply{
		"429 without Retry-After": func(s *stage) reply {
			s.Script(httptestutil.Status(429))
			return s.get()
		},
		"cancellation": func(s *stage) reply {
			s.Script(httptestutil.Hang())
			return s.cancelledAfter(5 * time.Second)
		},
		"a bad certificate": func(s *stage) reply {
			s.use(steady.WithBase(cannedBase(func(*http.Request) (int, error) {
				return 0, &tls.CertificateVerificationError{Err: x509.UnknownAuthorityError{}}
			})))
			return s.get()
		},
		"an invalid header": func(s *stage) reply {
			req := newRequest(s.t.Context(), "GET", s.URL, nil)
			req.Header.Set("X-Note", "two\nlines")
			return send(s.client, req)
		},
		"an unknown scheme":          func(s *stage) reply { return get(s.t.Context(), s.client, "gopher://old.test") },
		"a body that cannot be read": func(s *stage) reply { return query(s, iotest.ErrReader(errors.New("bad disk")), -1) },
		"a body that is too short":   func(s *stage) reply { return query(s, strings.NewReader("short"), 99) },
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				assert.NotEqual(t, 200, call(s).status)
				attempts := s.heard("attempt")
				require.Len(t, attempts, 1)
				assert.Equal(t, classify.Ignored, attempts[0].Verdict)
				assert.Zero(t, s.breaker().Attempts)
			})
		})
	}
}

func busyInBody(req *http.Request, resp *http.Response, err error) classify.Verdict {
	if bytes.Equal(classify.Peek(resp, 4), []byte("busy")) {
		return classify.Transient
	}
	return classify.Default(req, resp, err)
}

func TestClassifierExtendsTheDefaultAndPeeks(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(func(o *steady.Options) { o.Classifier = busyInBody })
		s.Script(httptestutil.Respond(200, "busy now"), httptestutil.Status(503), httptestutil.Respond(200, "the whole answer"))
		assert.Equal(t, "the whole answer", s.get().body)
		assert.Equal(t, 2, s.breaker().Failures)
	})
}

func TestClassifierPeekIsPartOfTheAttempt(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(withoutRetries, func(o *steady.Options) { o.Classifier = busyInBody })
		s.Script(httptestutil.Stall(200, "b"))
		r := s.get()
		require.ErrorIs(t, r.err, steady.ErrAttemptTimeout)
		assert.Equal(t, 10*time.Second, r.took)
	})
}

func TestClassifierOfTheBreakerIsItsAlone(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(func(o *steady.Options) {
			o.Breaker.Classifier = func(_ *http.Request, resp *http.Response, _ error) classify.Verdict {
				if resp.StatusCode == 404 {
					return classify.Transient
				}
				return classify.Healthy
			}
		})
		s.Script(statusScript(500, 500, 404, 200)...)
		assert.Equal(t, 404, s.get().status)
		assert.Equal(t, 3, s.breaker().Attempts)
		assert.Equal(t, 1, s.breaker().Failures)
	})
}
