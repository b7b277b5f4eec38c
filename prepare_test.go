package steady_test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func signEachAttempt(o *steady.Options) {
	o.Prepare = func(attempt *http.Request) error {
		attempt.Header.Add("Signature", fmt.Sprint(strategies.ResendCount(attempt.Context())))
		attempt.URL.RawQuery += "&signed"
		return nil
	}
}

func (s *stage) signatures() (signatures [][]string) {
	for _, req := range s.Requests() {
		signatures = append(signatures, req.Header["Signature"])
	}
	return signatures
}

func TestPrepareChangesAFreshCopyForEachAttempt(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(signEachAttempt)
		s.Script(statusScript(503, 200)...)
		req := newRequest(t.Context(), "GET", s.URL+"/?q", nil)
		assert.Equal(t, 200, send(s.client, req).status)
		assert.Equal(t, [][]string{{"0"}, {"1"}}, s.signatures())
		assert.Equal(t, "/?q&signed", s.Requests()[1].URI)
		assert.Empty(t, req.Header)
		assert.Equal(t, "q", req.URL.RawQuery)
	})
}

func TestPrepareStopsOnceARedirectLeavesTheOrigin(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(signEachAttempt)
		redirect := func(to string) http.Handler { return httptestutil.Respond(302, "", "Location", to) }
		s.Script(redirect("/same"), redirect("http://other.test/"), redirect(s.URL), httptestutil.Status(200))
		assert.Equal(t, 200, s.get().status)
		assert.Equal(t, [][]string{{"0"}, {"1"}, nil, nil}, s.signatures())
	})
}

func TestPrepareFailureEndsTheCallAndSparesTheHost(t *testing.T) {
	for name, c := range map[string]struct {
		prepare strategies.Prepare
		want    error
	}{
		"an error": {func(*http.Request) error { return assert.AnError }, assert.AnError},
		"too slow": {func(attempt *http.Request) error { <-attempt.Context().Done(); return nil }, steady.ErrAttemptTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.use(func(o *steady.Options) { o.Prepare = c.prepare })
				require.ErrorIs(t, s.get().err, c.want)
				assert.Empty(t, s.heard(strategies.EventRetry))
				assert.Zero(t, s.hits())
				assert.Zero(t, s.breaker().Attempts)
			})
		})
	}
}

func TestCallMadeByPrepareIsRetried(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		tokens, status := s.client, 0
		s.use(func(o *steady.Options) {
			o.Prepare = func(attempt *http.Request) error {
				status = get(attempt.Context(), tokens, "http://tokens.test").status
				return nil
			}
		})
		s.Script(statusScript(503, 200)...)
		s.get()
		assert.Equal(t, 200, status)
	})
}
