package steady_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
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

func TestRetryRepeatsTransientFailuresOnly(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		for _, code := range []int{408, 500, 501, 502, 503, 504, 599} {
			s.Script(statusScript(code, 200)...)
			assert.Equal(t, 200, s.get().status, "after %d", code)
		}
		for _, code := range []int{304, 400, 401, 404, 409, 429} {
			s.Script(statusScript(code, 200)...)
			assert.Equal(t, code, s.get().status)
		}
	})
}

func TestRetryGateAdmitsSafeMethodsOnly(t *testing.T) {
	for method, want := range map[string]int{
		"GET": 2, "HEAD": 2, "OPTIONS": 2, "TRACE": 2, "QUERY": 2,
		"POST": 1, "PUT": 1, "PATCH": 1, "DELETE": 1, "get": 1,
	} {
		t.Run(method, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.Script(httptestutil.Reset(), httptestutil.Status(200))
				r := s.do(method, strings.NewReader("payload"))
				assert.Equal(t, want == 1, r.err != nil, "%v", r.err)
				require.Equal(t, want, s.hits())
				assert.Equal(t, "payload", string(s.Requests()[want-1].Body))
			})
		})
	}
}

func TestRetryGateHoldsAgainstAClassifier(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(func(o *steady.Options) {
			o.Classifier = func(*http.Request, *http.Response, error) classify.Verdict { return classify.Transient }
		})
		s.do("POST", strings.NewReader("pay"))
		s.do("QUERY", newSpiedBody())
		assert.Equal(t, 2, s.hits())
		assert.Equal(t, []strategies.Reason{"unsafe", "one_shot_body"}, s.reasons(strategies.EventRetryWithheld))
	})
}

func TestRetryWaits(t *testing.T) {
	const second = time.Second
	for name, c := range map[string]struct {
		retry strategies.Retry
		want  []time.Duration
	}{
		"constant":                  {strategies.Retry{Delay: second, Backoff: steady.BackoffConstant}, []time.Duration{second, second}},
		"linear":                    {strategies.Retry{Delay: second, Backoff: steady.BackoffLinear}, []time.Duration{second, 2 * second, 3 * second}},
		"exponential":               {strategies.Retry{Delay: second}, []time.Duration{second, 2 * second, 4 * second, 8 * second}},
		"MaxDelay caps the growth":  {strategies.Retry{Delay: second, MaxDelay: 3 * second}, []time.Duration{second, 2 * second, 3 * second}},
		"MaxDelay never cuts Delay": {strategies.Retry{Delay: 5 * second, MaxDelay: second}, []time.Duration{5 * second, 5 * second}},
		"none":                      {strategies.Retry{}, []time.Duration{0, 0}},
		"growth saturates":          {strategies.Retry{Delay: 1, MaxDelay: 1}, slices.Repeat([]time.Duration{1}, 70)},
		"a function": {
			strategies.Retry{MaxDelay: 1, DelayFunc: func(n int) time.Duration { return time.Duration(3-2*n) * second }},
			[]time.Duration{second, 0},
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.use(func(o *steady.Options) {
					o.Retry, o.Breaker = c.retry, strategies.Breaker{}
					o.Retry.MaxRetries = len(c.want)
				})
				s.Script(httptestutil.Status(503))
				r := s.get()
				require.NoError(t, r.err)
				assert.Equal(t, "status 503", r.body)
				assert.Equal(t, c.want, s.gaps())
				assert.Equal(t, 1, s.Connections(), "a drained response keeps its connection")
			})
		})
	}
}

func TestRetryJitterSpreadsWaitsWithinBounds(t *testing.T) {
	for name, c := range map[string]struct {
		failure   http.Handler
		low, high time.Duration
	}{
		"backoff":     {httptestutil.Status(503), 500 * time.Millisecond, 1500 * time.Millisecond},
		"Retry-After": {httptestutil.RetryAfter(429, 10*time.Second), 10 * time.Second, 12 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.use(func(o *steady.Options) {
					o.Retry.Jitter, o.Retry.MaxDelay, o.Breaker = 0.5, 2*time.Second, strategies.Breaker{}
				})
				var waits []time.Duration
				for range 40 {
					s.Script(c.failure, httptestutil.Status(200))
					waits = append(waits, s.get().took)
				}
				assert.GreaterOrEqual(t, slices.Min(waits), c.low)
				assert.LessOrEqual(t, slices.Max(waits), c.high)
				assert.Greater(t, slices.Max(waits)-slices.Min(waits), (c.high-c.low)/3)
			})
		})
	}
}

func TestRetryAfterIsHonouredOrEndsTheRetries(t *testing.T) {
	for name, c := range map[string]struct {
		header  []string
		option  steady.Option
		wait    time.Duration
		stopped strategies.Reason
	}{
		"seconds":      {header: []string{"Retry-After", "7"}, wait: 7 * time.Second},
		"a fraction":   {header: []string{"Retry-After", "1.5"}, wait: 1500 * time.Millisecond},
		"milliseconds": {header: []string{"Retry-After-Ms", "2500"}, wait: 2500 * time.Millisecond},
		"a date, on the server's clock": {
			header: []string{"Date", "Sun, 06 Nov 1994 08:49:30 GMT", "Retry-After", "Sun, 06 Nov 1994 08:49:37 GMT"}, wait: 7 * time.Second,
		},
		"past MaxRetryAfter":     {header: []string{"Retry-After", "31"}, stopped: strategies.ReasonMaxRetryAfter},
		"past the total timeout": {header: []string{"Retry-After", "30"}, stopped: strategies.ReasonNoTime},
		"past all time": {
			header: []string{"Retry-After", strings.Repeat("9", 40)}, stopped: strategies.ReasonNoTime,
			option: func(o *steady.Options) { o.Retry.MaxRetryAfter, o.TotalTimeout = 0, math.MaxInt64 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				if c.option != nil {
					s.use(c.option)
				}
				s.Script(httptestutil.Respond(429, "slow down", c.header...), httptestutil.Status(200))
				r := s.get()
				assert.Equal(t, c.wait, r.took)
				if c.stopped == "" {
					assert.Equal(t, 200, r.status)
					return
				}
				assert.Equal(t, "slow down", r.body)
				assert.Equal(t, []strategies.Reason{c.stopped}, s.reasons(strategies.EventRetryWithheld))
			})
		})
	}
}

func TestRetryRuledOutReturnsTheResponseUnread(t *testing.T) {
	large := strings.Repeat("x", 200<<10) // more than is ever drained
	for reason, option := range map[strategies.Reason]steady.Option{
		strategies.ReasonMaxRetries:  func(o *steady.Options) { o.Retry.MaxRetries = 1 },
		strategies.ReasonBudget:      func(o *steady.Options) { o.Retry.Budget.Reserve = 1 },
		strategies.ReasonCircuitOpen: opensAfter(2),
		strategies.ReasonNoTime:      func(o *steady.Options) { o.TotalTimeout = 2 * time.Second },
	} {
		t.Run(string(reason), func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.use(option)
				s.Script(httptestutil.Status(500), httptestutil.Respond(503, large))
				r := s.get()
				require.NoError(t, r.err)
				assert.Len(t, r.body, len(large))
				assert.Equal(t, time.Second, r.took)
				assert.Equal(t, []strategies.Reason{reason}, s.reasons(strategies.EventRetryWithheld))
			})
		})
	}
}

func TestRetryLeavesTimeForAUsualAttempt(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.Script(okAfter(2 * time.Second))
		s.get()
		for deadline, want := range map[time.Duration]int{3 * time.Second: 503, 3*time.Second + time.Millisecond: 200} {
			s.Script(httptestutil.Status(503), okAfter(2*time.Second))
			assert.Equal(t, want, s.within(deadline).status, "with %v", deadline)
		}
	})
}

func TestRetryWithJitterShrinksAWaitToFitTheDeadline(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(func(o *steady.Options) { o.Retry.Jitter = 0.1 })
		s.Script(statusScript(200, 503, 200)...)
		s.get()
		r := s.within(400 * time.Millisecond)
		assert.Equal(t, 200, r.status)
		assert.LessOrEqual(t, r.took, 200*time.Millisecond)
	})
}

func TestRetryBudgetIsEarnedBySuccessesOfOneHost(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(func(o *steady.Options) {
			o.Retry.Budget, o.Breaker = strategies.Budget{Ratio: 0.5, Reserve: 2}, strategies.Breaker{}
		})
		retriesAfter := func(successes int, url string) int {
			s.Script(httptestutil.Status(200))
			for range successes {
				s.get()
			}
			s.Script(httptestutil.Status(503))
			before := s.hits()
			get(t.Context(), s.client, url)
			return s.hits() - before - 1
		}
		assert.Equal(t, 2, retriesAfter(0, s.URL), "a host starts with the reserve")
		assert.Equal(t, 0, retriesAfter(1, s.URL))
		assert.Equal(t, 2, retriesAfter(0, "http://other.test"))
		assert.Equal(t, 1, retriesAfter(1, s.URL))
		assert.Equal(t, 2, retriesAfter(20, s.URL), "no more than the reserve is saved up")
	})
}

func TestRetryDrainsWithinBounds(t *testing.T) {
	endless := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(503)
		for chunk, err := make([]byte, 4096), error(nil); err == nil; {
			_, err = w.Write(chunk)
		}
	})
	for name, failure := range map[string]http.Handler{"stalled": httptestutil.Stall(503, "half"), "endless": endless} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.Script(failure, httptestutil.Status(200))
				r := s.get()
				assert.Equal(t, 200, r.status)
				assert.Equal(t, time.Second, r.took)
			})
		})
	}
}

func TestRetryWaitEndsWithTheCallersCancellation(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.Script(httptestutil.RetryAfter(503, 9*time.Second))
		r := s.cancelledAfter(time.Second)
		require.ErrorIs(t, r.err, context.Canceled)
		assert.Equal(t, time.Second, r.took)
		assert.Equal(t, 1, s.hits())
	})
}

func TestRetryRefusedAfterItsWaitReturnsTheLastResponse(t *testing.T) {
	retry := strategies.Retry{MaxRetries: 1, Delay: time.Second, Budget: strategies.Budget{Reserve: 1}}
	for name, layers := range map[string][]steady.Layer{
		"adjacent":               {retry, strategies.Breaker{}},
		"across a layer of ours": {retry, strategies.AttemptTimeout{}, strategies.Breaker{}},
		"across a user's layer":  {retry, passingLayer, strategies.Breaker{}},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.compose(layers...)
				s.Script(statusScript(503, 503, 200)...)
				call := s.start(t.Context(), s.URL)
				s.transport.Breakers().IsolateAll()
				r := <-call
				require.NoError(t, r.err)
				assert.Equal(t, "status 503", r.body)

				s.transport.Breakers().ResetAll()
				assert.Equal(t, 200, s.get().status, "the retry that was not sent is refunded")
			})
		})
	}
}

func TestRetryReturnsTheLastResponseIfGetBodyFails(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.Script(statusScript(503, 200)...)
		req := newRequest(t.Context(), "QUERY", s.URL, strings.NewReader("query"))
		req.GetBody = func() (io.ReadCloser, error) { return nil, errors.New("gone") }
		assert.Equal(t, "status 503", send(s.client, req).body)
		assert.Equal(t, []strategies.Reason{"request"}, s.reasons(strategies.EventRetryWithheld))
	})
}

func TestRetryOfNestedTransportsIsTheOuterOnes(t *testing.T) {
	for outerRetries, want := range map[int]int{2: 3, 0: 4} {
		t.Run(fmt.Sprint("outer retries ", outerRetries), func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.use(steady.WithBase(s.transport), func(o *steady.Options) { o.Retry.MaxRetries = outerRetries })
				s.Script(httptestutil.Status(503))
				assert.Equal(t, 503, s.get().status)
				assert.Equal(t, want, s.hits())
			})
		})
	}
}

func TestRetryThatDrawsA429CostsThree(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(func(o *steady.Options) { o.Retry.Budget = strategies.Budget{Reserve: 6} })
		s.Script(httptestutil.RetryAfter(http.StatusTooManyRequests, time.Second))
		assert.Equal(t, http.StatusTooManyRequests, s.get().status)
		assert.Equal(t, 1+2, s.hits())
	})
}

func TestRetryRidesOutABreakOnlyIfItsWaitIsLonger(t *testing.T) {
	for name, test := range map[string]struct {
		pause  time.Duration
		status int
		took   time.Duration
	}{
		"short break": {600 * time.Millisecond, http.StatusOK, 2 * time.Second},
		"long break":  {1500 * time.Millisecond, http.StatusServiceUnavailable, time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.use(func(o *steady.Options) {
					o.Breaker = strategies.Breaker{ConsecutiveFailures: 2, BreakDuration: test.pause, MaxBreakDuration: test.pause}
				})
				s.Script(statusScript(503, 503, 200)...)
				retrying := s.start(t.Context(), s.URL)
				time.Sleep(900 * time.Millisecond)

				opener := s.get()
				assert.Equal(t, http.StatusServiceUnavailable, opener.status)
				assert.Zero(t, opener.took, "the failure that opens the breaker is not retried")

				r := <-retrying // refused at one second
				assert.Equal(t, test.status, r.status)
				assert.Equal(t, test.took, r.took)
			})
		})
	}
}
