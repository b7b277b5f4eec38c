package steady_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func TestPerRequestOptionsReplaceTheTransports(t *testing.T) {
	hang := httptestutil.Hang()
	for name, c := range map[string]struct {
		options steady.RequestOptions
		step    http.Handler
		took    time.Duration
		want    error
	}{
		"a shorter total":   {steady.RequestOptions{TotalTimeout: new(time.Second)}, hang, time.Second, steady.ErrTotalTimeout},
		"a longer total":    {steady.RequestOptions{TotalTimeout: new(40 * time.Second)}, hang, 40 * time.Second, steady.ErrTotalTimeout},
		"a shorter attempt": {steady.RequestOptions{AttemptTimeout: new(time.Second)}, hang, 7 * time.Second, steady.ErrAttemptTimeout},
		"no timeouts":       {steady.RequestOptions{TotalTimeout: new(time.Duration), AttemptTimeout: new(time.Duration)}, okAfter(time.Hour), time.Hour, nil},
		"body idle":         {steady.RequestOptions{BodyIdleTimeout: new(time.Second)}, httptestutil.Stall(200, ""), time.Second, steady.ErrBodyIdleTimeout},
		"no retries":        {steady.RequestOptions{MaxRetries: new(0)}, httptestutil.Status(503), 0, nil},
		"more retries":      {steady.RequestOptions{MaxRetries: new(4)}, httptestutil.Status(503), 4 * time.Second, nil},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.Script(c.step)
				ctx := steady.PerRequest(steady.PerRequest(t.Context(), c.options), steady.RequestOptions{Operation: "on top"})
				r := get(ctx, s.client, s.URL)
				require.ErrorIs(t, r.err, c.want)
				assert.Equal(t, c.took, r.took)
			})
		})
	}
}

func TestPerRequestSafeToRepeatIsBoundToOneRequest(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.client.Timeout = time.Hour // makes http.Client copy the request
		s.Script(statusScript(503, 200, 503, 200)...)
		search := steady.SafeToRepeat(newRequest(t.Context(), "POST", s.URL, strings.NewReader("search")))
		assert.Equal(t, 200, send(s.client, search).status)
		assert.Equal(t, 503, send(s.client, newRequest(search.Context(), "POST", s.URL, strings.NewReader("pay"))).status)
	})
}

func TestReportTellsWhatHappened(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		var report steady.Report
		ctx := steady.PerRequest(t.Context(), steady.RequestOptions{Report: &report})
		s.Script(httptestutil.Hang(), httptestutil.RetryAfter(429, 2*time.Second), httptestutil.RetryAfter(503, time.Hour))
		get(ctx, s.client, s.URL)
		assert.Equal(t, `timeout: attempt_timeout, 10s
attempt 1: attempt_timeout, 10s
retry: attempt_timeout, 1s
attempt 2: retry_after, status 429
retry: retry_after, status 429, 2s
attempt 3: retry_after, status 503
retry_withheld: max_retry_after, status 503
done: failed, retry_after, status 503, 13s`, report.String())
		assert.Equal(t, steady.Report{
			Outcome: "failed", Attempts: 3, Waited: 3 * time.Second, Stopped: "max_retry_after", MayHaveArrived: true, Events: s.heard(),
		}, report)

		s.Script(httptestutil.Status(503), httptestutil.Respond(302, "", "Location", "/next"), httptestutil.Status(200))
		get(ctx, s.client, s.URL)
		report.Events = nil
		assert.Equal(t, steady.Report{Outcome: "success", Attempts: 3, Waited: time.Second, MayHaveArrived: true}, report,
			"the next call overwrites it, and covers its redirects")
	})
}

func TestReportCountsOnlyThePartOfAWaitThatPassed(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		var report steady.Report
		ctx, cancel := context.WithCancel(steady.PerRequest(t.Context(), steady.RequestOptions{Report: &report}))
		time.AfterFunc(2*time.Second, cancel)
		s.Script(httptestutil.RetryAfter(503, 9*time.Second))
		get(ctx, s.client, s.URL)
		assert.Equal(t, 2*time.Second, report.Waited)
		assert.Equal(t, strategies.ReasonCanceled, report.Stopped)
	})
}

func TestObserversGetFlatEvents(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(steady.WithName("stock"))
		s.Script(httptestutil.Status(503), okAfter(time.Second))
		get(steady.PerRequest(t.Context(), steady.RequestOptions{Operation: "list"}), s.client, "http://user:secret@api.test/secret?secret")
		want := []steady.Event{
			{Kind: "attempt", Attempt: 1, Status: 503, Verdict: classify.Transient, Reason: "status"},
			{Kind: "retry", Attempt: 1, Status: 503, Reason: "status", Duration: time.Second},
			{Kind: "attempt", Attempt: 2, Status: 200, Duration: time.Second},
			{Kind: "done", Attempt: 2, Status: 200, Outcome: "recovered", Duration: 2 * time.Second},
		}
		for i := range want {
			want[i].Client, want[i].Key, want[i].Method, want[i].Operation = "stock", "http://api.test:80", "GET", "list"
		}
		assert.Equal(t, want, s.heard())
	})
}

func TestObserversHearEachOutcomeAndRunOutsideEveryLock(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(withoutRetries, opensAfter(1), steady.WithObserver(func(context.Context, steady.Event) {
			s.transport.Breakers().List()
			assert.NoError(t, s.transport.Breakers().Reset("another"))
		}))
		s.Script(httptestutil.Status(404), httptestutil.Hang(), httptestutil.Status(500))
		s.get()
		s.cancelledAfter(time.Second)
		s.get()
		s.get()
		s.transport.Breakers().IsolateAll()
		var outcomes []strategies.Outcome
		for _, e := range s.heard(strategies.EventDone) {
			outcomes = append(outcomes, e.Outcome)
		}
		assert.Equal(t, []strategies.Outcome{"success", "canceled", "failed", "refused"}, outcomes)
		assert.Equal(t, []strategies.Reason{"circuit_open"}, s.reasons(strategies.EventRefusal))
	})
}

func TestErrorsCarryTheKeyAndTheLastFailure(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(opensAfter(2))
		s.Script(httptestutil.Status(502), httptestutil.Hang())
		roundTrip := func() error {
			resp, err := s.transport.RoundTrip(newRequest(t.Context(), "GET", "http://user:secret@api.test/secret?secret", nil))
			assert.Nil(t, resp)
			return err
		}
		err := roundTrip()
		require.EqualError(t, err, `steady: attempt timeout for "http://api.test:80" (AttemptTimeout is 10s); last failure: status 502`)
		timeout, _ := errors.AsType[*steady.TimeoutError](err)
		assert.Equal(t, &steady.TimeoutError{Reason: "attempt_timeout", Key: "http://api.test:80", Limit: 10 * time.Second, LastStatus: 502}, timeout)

		time.Sleep(2 * time.Second)
		err = roundTrip()
		require.EqualError(t, err, `steady: circuit open for "http://api.test:80" (Breaker.BreakDuration); try again in 3s; last failure: attempt_timeout`)
		refused, _ := errors.AsType[*steady.RefusedError](err)
		assert.Equal(t, 3*time.Second, refused.RetryAfter)
		require.ErrorIs(t, refused.LastErr, steady.ErrAttemptTimeout)
		require.NotErrorIs(t, err, context.DeadlineExceeded, "another call's timeout is not this one's")
		assert.False(t, refused.Timeout())
	})
}

func TestErrorsOfTheBasePassThroughUnwrapped(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		failure := errors.New("cannot reach /secret")
		s.use(opensAfter(4), steady.WithBase(cannedBase(func(*http.Request) (int, error) { return 0, failure })))
		_, err := s.transport.RoundTrip(newRequest(t.Context(), "GET", s.URL, nil))
		assert.Same(t, failure, err)

		err = s.get().err
		require.ErrorIs(t, err, steady.ErrCircuitOpen)
		assert.NotContains(t, fmt.Sprint(err, s.heard()), "secret")
	})
}
