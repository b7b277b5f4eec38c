package steady_test

import (
	"context"
	"errors"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

// trip opens a breaker that opensAfter(1), and waits out its break.
func (s *stage) trip(options ...steady.Option) {
	s.use(append([]steady.Option{withoutRetries, opensAfter(1)}, options...)...)
	s.Script(httptestutil.Status(500))
	s.get()
	time.Sleep(5 * time.Second)
}

func TestBreakerConfiguredLikePollyBehavesLikePolly(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(withoutRetries, func(o *steady.Options) {
			o.Breaker = strategies.Breaker{FailureRatio: 0.5, MinimumThroughput: 4, SamplingDuration: 10 * time.Second, BreakDuration: 5 * time.Second}
		})
		s.Script(statusScript(500, 500, 500, 500, 200)...)
		for range 4 {
			require.Equal(t, "status 500", s.get().body, "the failure that opens it is returned as it is")
		}
		assert.WithinDuration(t, time.Now().Add(5*time.Second), s.breaker().NextProbe, 0)

		time.Sleep(5*time.Second - 1)
		r := s.get()
		require.ErrorIs(t, r.err, steady.ErrCircuitOpen)
		assert.Zero(t, r.took)
		assert.Equal(t, 4, s.hits())

		time.Sleep(time.Nanosecond)
		assert.Equal(t, strategies.StateOpen, s.breaker().State, "nothing moves in the background")
		assert.Equal(t, 200, s.get().status)
		var states []strategies.State
		for _, e := range s.heard(strategies.EventTransition) {
			states = append(states, e.To)
		}
		assert.Equal(t, []strategies.State{"open", "half_open", "closed"}, states)
	})
}

func TestBreakerRules(t *testing.T) {
	ratio := strategies.Breaker{FailureRatio: 0.5, MinimumThroughput: 4, SamplingDuration: 10 * time.Second}
	quiet := strategies.Breaker{FailureRatio: 0.5, MinimumThroughput: 99, SamplingDuration: 10 * time.Second, QuietFailures: 3}
	for name, c := range map[string]struct {
		breaker strategies.Breaker
		calls   string // F fails, s succeeds, i is ignored, and a dot is five seconds
		opens   bool   // on the last call, and not before
	}{
		"at the ratio":                        {ratio, "sFsF", true},
		"below the ratio":                     {ratio, "sssFF", false},
		"below the minimum":                   {ratio, "FFFiii", false},
		"never on a success":                  {ratio, "FFFs", false},
		"old failures leave the window":       {ratio, "FFF..F", false},
		"old successes leave the window":      {ratio, "ssssssss.FFF.F", true},
		"in a row":                            {strategies.Breaker{ConsecutiveFailures: 3}, "FFsFiF....F", true},
		"a quiet host":                        {quiet, "F.F.F", true},
		"a quiet host, within one window":     {quiet, "FFF.FFF", false},
		"a quiet host, with a success inside": {quiet, "F.Fs.F", false},
		"off":                                 {strategies.Breaker{QuietFailures: 1, SamplingDuration: time.Second}, "FF.FF", false},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.use(func(o *steady.Options) { o.Breaker = c.breaker })
				for _, call := range c.calls {
					require.Empty(t, s.heard(strategies.EventTransition))
					if call == '.' {
						time.Sleep(5 * time.Second)
						continue
					}
					s.Script(httptestutil.Status(map[rune]int{'F': 500, 's': 404, 'i': 429}[call]))
					s.do("POST", nil) // not repeated, but counted
				}
				assert.Equal(t, c.opens, s.breaker().State == strategies.StateOpen)
			})
		})
	}
}

func TestBreakerLetsCallsInFlightFinishAndDropsTheirResults(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(withoutRetries, opensAfter(1))
		s.Script(okAfter(time.Second), httptestutil.Delay(8*time.Second, httptestutil.Status(503)), httptestutil.Status(500), httptestutil.Status(200))
		success, failure := s.start(t.Context(), s.URL), s.start(t.Context(), s.URL)
		s.get()
		assert.Equal(t, 200, (<-success).status)
		assert.Equal(t, strategies.StateOpen, s.breaker().State)

		time.Sleep(4 * time.Second)
		assert.Equal(t, 200, s.get().status)
		assert.Equal(t, 503, (<-failure).status)
		assert.Equal(t, strategies.StateClosed, s.breaker().State)
	})
}

func TestBreakerRefusesBeforeTheRateLimitWaits(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(withoutRetries, opensAfter(1), func(o *steady.Options) { o.RateLimit.PerSecond = 0.2 })
		s.Script(statusScript(500, 200)...)
		s.get()
		r := s.get()
		require.ErrorIs(t, r.err, steady.ErrCircuitOpen)
		assert.Zero(t, r.took)
		time.Sleep(5 * time.Second)
		r = s.get()
		assert.Equal(t, 200, r.status)
		assert.Zero(t, r.took, "the refused call spent no token")
	})
}

func TestBreakerProbeThatDecidesNothingFreesItsPlace(t *testing.T) {
	panicOnDelete := func(o *steady.Options) {
		o.Prepare = func(req *http.Request) error {
			if req.Method == "DELETE" {
				panic("broken")
			}
			return nil
		}
	}
	for name, probe := range map[string]func(*stage){
		"ignored":   func(s *stage) { s.Script(httptestutil.Status(429)); s.get() },
		"cancelled": func(s *stage) { s.Script(httptestutil.Hang()); s.cancelledAfter(time.Second) },
		"panics":    func(s *stage) { assert.Panics(s.t, func() { s.do("DELETE", nil) }) },
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.trip(panicOnDelete)
				probe(s)
				assert.Equal(t, strategies.StateHalfOpen, s.breaker().State)

				s.Script(okAfter(time.Second))
				next := s.start(t.Context(), s.URL)
				require.ErrorIs(t, s.get().err, steady.ErrCircuitOpen, "there is one probe at a time")
				assert.Equal(t, 200, (<-next).status)
				assert.Equal(t, strategies.StateClosed, s.breaker().State)
			})
		})
	}
}

func TestBreakerBreakGrowsAfterFailedProbes(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.trip(func(o *steady.Options) { o.Breaker.MaxBreakDuration = 30 * time.Second })
		for _, longest := range []time.Duration{10 * time.Second, 20 * time.Second, 30 * time.Second, 30 * time.Second} {
			require.Equal(t, 500, s.get().status)
			pause := time.Until(s.breaker().NextProbe)
			assert.True(t, longest/2 <= pause && pause <= longest, "%v of at most %v", pause, longest)
			time.Sleep(pause)
		}
	})
}

func TestBreakerProbeLeaseOutlivesAHungProbe(t *testing.T) {
	for name, c := range map[string]struct {
		refusals int
		wait     time.Duration
	}{"time comes last": {10, 2*time.Second - 1}, "refusals come last": {9, 2 * time.Second}} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.trip(func(o *steady.Options) { o.Breaker.ProbeLease = 2 * time.Second })
				s.Script(httptestutil.Hang(), httptestutil.Status(200))
				hung := s.start(t.Context(), s.URL)
				for range c.refusals {
					s.get()
				}
				time.Sleep(c.wait)
				require.ErrorIs(t, s.get().err, steady.ErrCircuitOpen)
				time.Sleep(time.Nanosecond)
				assert.Equal(t, 200, s.get().status)
				require.ErrorIs(t, (<-hung).err, steady.ErrAttemptTimeout)
				assert.Equal(t, strategies.StateClosed, s.breaker().State)
			})
		})
	}
}

func TestBreakerCountsADeadlineOnlyAfterAFairChance(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		usual, deadline time.Duration
		failures        int
	}{
		"unknown host, under a second": {0, 999 * ms, 0},
		"unknown host, a second":       {0, 1000 * ms, 1},
		"about the usual time":         {2000 * ms, 2500 * ms, 0},
		"far past the usual time":      {50 * ms, 300 * ms, 1},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				if c.usual > 0 {
					s.Script(okAfter(c.usual))
					s.get()
				}
				s.Script(httptestutil.Hang())
				require.ErrorIs(t, s.within(c.deadline).err, context.DeadlineExceeded)
				assert.Equal(t, c.failures, s.breaker().Failures)
			})
		})
	}
}

func TestBreakerCountsAShortTotalTimeout(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(func(o *steady.Options) { o.TotalTimeout, o.Retry.Delay = 500*time.Millisecond, 400*time.Millisecond })
		s.Script(httptestutil.Hang())
		s.get()
		assert.Equal(t, 1, s.breaker().Failures, "the host had all the time that this transport gives")

		get(steady.PerRequest(t.Context(), steady.RequestOptions{TotalTimeout: new(time.Millisecond)}), s.client, s.URL)
		assert.Equal(t, 1, s.breaker().Failures, "one caller's hurry is not the host's fault")

		s.Script(httptestutil.Status(503), httptestutil.Hang())
		s.get()
		assert.Equal(t, 2, s.breaker().Failures, "nor is the little that was left for a retry")
	})
}

func TestBreakerKeys(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(withoutRetries, opensAfter(1), func(o *steady.Options) {
			o.Key = func(req *http.Request) string { return req.URL.Query().Get("tenant") }
		})
		s.Script(statusScript(500, 500, 200)...)
		get(t.Context(), s.client, "http://bad.test/a")
		get(t.Context(), s.client, "http://good.test/?tenant=blue")
		for url, open := range map[string]bool{
			"http://BAD.test:80/b": true, "http://bad.test:81/": false, "http://good.test/": false,
			"http://other.test/?tenant=blue": true, "http://bad.test/?tenant=red": false,
		} {
			assert.Equal(t, open, errors.Is(get(t.Context(), s.client, url).err, steady.ErrCircuitOpen), url)
		}
	})
}

func TestBreakersIsolateAndReset(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(func(o *steady.Options) { o.Breaker = strategies.Breaker{} })
		breakers := s.transport.Breakers()
		refused := func(host string) bool {
			return errors.Is(get(t.Context(), s.client, "http://"+host).err, steady.ErrCircuitOpen)
		}
		require.Error(t, breakers.Isolate(""))
		require.NoError(t, breakers.Isolate("http://A.test/path"))
		time.Sleep(time.Hour)
		assert.Equal(t, []bool{true, false}, []bool{refused("a.test"), refused("b.test")})
		require.NoError(t, breakers.Reset("http://a.test:80"))
		assert.False(t, refused("a.test"))

		breakers.IsolateAll()
		require.NoError(t, breakers.Reset("http://b.test"))
		assert.Equal(t, []bool{true, false, true}, []bool{refused("a.test"), refused("b.test"), refused("unseen.test")})
		breakers.ResetAll()
		assert.Equal(t, []bool{false, false}, []bool{refused("a.test"), refused("new.test")})
	})
}

func TestBreakersAreShared(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(withoutRetries, opensAfter(2))
		owner, breakers := s.client, s.transport.Breakers()
		share := func(o *steady.Options) { o.Breakers = breakers }
		s.use(withoutRetries, opensAfter(2), share)
		s.Script(httptestutil.Status(500))
		get(t.Context(), owner, s.URL)
		s.get()
		require.ErrorIs(t, get(t.Context(), owner, s.URL).err, steady.ErrCircuitOpen)
		require.ErrorIs(t, s.get().err, steady.ErrCircuitOpen)
		assert.Zero(t, s.breaker().InFlight)

		s.use(withoutRetries, share, func(o *steady.Options) { o.Breaker = strategies.Breaker{} })
		assert.Equal(t, 500, s.get().status, "a breaker that is off refuses nothing")
		assert.Equal(t, strategies.StateOpen, s.breaker().State, "and its failure does not close the others'")
		s.Script(httptestutil.Status(200))
		s.get()
		assert.Equal(t, strategies.StateClosed, s.breaker().State)
	})
}

func TestHostStateIsBounded(t *testing.T) {
	for name, option := range map[string]steady.Option{
		"failing by its breaker": withoutRetries,
		"failing by its budget":  func(o *steady.Options) { o.Breaker = strategies.Breaker{} },
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.use(option, func(o *steady.Options) { o.MaxKeys = 3 })
				breakers := s.transport.Breakers()
				visit := func(host string, status int) (keys []string) {
					s.Script(httptestutil.Status(status))
					time.Sleep(time.Second)
					require.Equal(t, status, get(t.Context(), s.client, "http://"+host).status)
					for _, b := range breakers.List() {
						keys = append(keys, b.Key)
					}
					return keys
				}
				require.NoError(t, breakers.Isolate("isolated"))
				visit("failing", 500)
				visit("healthy", 200)
				assert.Equal(t, []string{"http://failing:80", "http://new:80", "isolated"}, visit("new", 200))

				require.NoError(t, breakers.Isolate("second"))
				s.Script(okAfter(5 * time.Second))
				busy := s.start(t.Context(), "http://busy")
				assert.Equal(t, []string{"http://busy:80", "isolated", "second"}, visit("untracked", 200))
				assert.Len(t, s.heard(strategies.EventUntracked), 1)
				require.Error(t, breakers.Isolate("third"))
				<-busy
			})
		})
	}
}

func TestIsolatingAKeyCoversAllItsEndpoints(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(func(o *steady.Options) {
			o.Key = func(*http.Request) string { return "tenant" }
			o.Endpoints = []steady.Endpoint{{URL: s.URL}, {URL: "http://other.test"}}
		})
		require.NoError(t, s.transport.Breakers().Isolate("tenant"))
		require.ErrorIs(t, s.get().err, steady.ErrCircuitOpen)
		assert.Zero(t, s.hits())

		require.NoError(t, s.transport.Breakers().Reset("tenant"))
		assert.Equal(t, http.StatusOK, s.get().status)
	})
}

func TestIsolatingABareHostNameIsAnError(t *testing.T) {
	_, transport := newClient(t, nil)
	for _, key := range []string{"api.test", "api.test:443", "localhost:8080"} {
		require.ErrorContains(t, transport.Breakers().Isolate(key), "https://")
	}
	assert.Empty(t, transport.Breakers().List())

	require.NoError(t, transport.Breakers().Isolate("database"))
	_, err := steady.Do(t.Context(), transport, nil, "orders.db", func(context.Context) (int, error) { return 0, nil })
	require.NoError(t, err)
	require.NoError(t, transport.Breakers().Isolate("orders.db"))
}
