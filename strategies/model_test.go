package strategies_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

// checkModel checks a property in virtual time, with a fixed seed unless -rapid.seed gives another.
func checkModel(t *testing.T, property func(*rapid.T)) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1"))
	}
	rapid.Check(t, func(t *rapid.T) { rapid.SyncTest(t, property) })
}

// A heldCall waits in the base until the test answers it.
type heldCall struct {
	host   string
	answer chan int
	cancel context.CancelFunc
	sent   chan struct{}
	done   chan struct{}
	err    error
}

type heldCallKey struct{}

var holdingBase = httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
	call := req.Context().Value(heldCallKey{}).(*heldCall)
	close(call.sent)
	select {
	case status := <-call.answer:
		return &http.Response{StatusCode: status, Body: http.NoBody}, nil
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
})

func startHeldCall(t *rapid.T, stack *strategies.Stack, host string) *heldCall {
	call := &heldCall{host: host, answer: make(chan int, 1), sent: make(chan struct{}), done: make(chan struct{})}
	var ctx context.Context
	ctx, call.cancel = context.WithCancel(context.WithValue(context.Background(), heldCallKey{}, call))
	t.Cleanup(call.cancel)
	go func() {
		defer close(call.done)
		req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+host, nil)
		_, call.err = stack.RoundTrip(req)
	}()
	synctest.Wait()
	return call
}

func (c *heldCall) String() string { return c.host }

func (c *heldCall) state() string {
	select {
	case <-c.done:
		if errors.As(c.err, new(*strategies.RefusedError)) {
			return "refused"
		}
		return "over"
	default:
	}
	select {
	case <-c.sent:
		return "sent"
	default:
		return "queued"
	}
}

// takeAny removes one element, or skips the action if there is none.
func takeAny[T any](t *rapid.T, from *[]T) T {
	if len(*from) == 0 {
		t.Skip()
	}
	i := rapid.IntRange(0, len(*from)-1).Draw(t, "which")
	taken := (*from)[i]
	*from = slices.Delete(*from, i, i+1)
	return taken
}

// breakerModel is the breaker as the manual tells it, with every result kept.
type breakerModel struct {
	strategies.Breaker
	state   strategies.State
	era     int // counts the transitions
	results []modelResult
	until   time.Time // of the break or the lease
	probe   *heldCall // the latest, while it is out
	refused int
}

type modelResult struct {
	at     time.Time
	failed bool
}

func (m *breakerModel) enter(state strategies.State) {
	m.state, m.results, m.probe = state, nil, nil
	m.era++
	m.until = time.Now().Add(m.BreakDuration)
}

func (m *breakerModel) admit(call *heldCall) bool {
	due := !time.Now().Before(m.until)
	switch {
	case m.state == strategies.StateClosed:
		return true
	case m.state == strategies.StateOpen && due:
		m.enter(strategies.StateHalfOpen)
	case m.state != strategies.StateHalfOpen:
		return false
	case m.probe != nil && (m.ProbeLease == 0 || !due || m.refused < 10):
		m.refused++
		return false
	}
	m.probe, m.refused, m.until = call, 0, time.Now().Add(m.ProbeLease)
	return true
}

func (m *breakerModel) record(call *heldCall, status int) {
	failed := status == 500
	switch {
	case status == 429:
		if m.probe == call {
			m.probe = nil
		}
	case m.state == strategies.StateClosed:
		if m.results = append(m.results, modelResult{time.Now(), failed}); failed && m.trips() {
			m.enter(strategies.StateOpen)
		}
	case failed:
		m.enter(strategies.StateOpen)
	default:
		m.enter(strategies.StateClosed)
	}
}

func (m *breakerModel) trips() bool {
	var attempts, failures float64
	var streak []modelResult
	for _, r := range m.results {
		if streak = append(streak, r); !r.failed {
			streak = nil
		}
		if time.Since(r.at) < m.SamplingDuration {
			if attempts++; r.failed {
				failures++
			}
		}
	}
	return m.ConsecutiveFailures > 0 && len(streak) >= m.ConsecutiveFailures ||
		m.QuietFailures > 0 && len(streak) >= m.QuietFailures && time.Since(streak[0].at) >= m.SamplingDuration ||
		attempts >= float64(m.MinimumThroughput) && failures/attempts >= m.FailureRatio
}

func TestBreakerFollowsItsModel(t *testing.T) {
	checkModel(t, func(t *rapid.T) {
		// Time moves in whole seconds, at which the window's buckets are exact.
		seconds := func(label string, low, high int) time.Duration {
			return time.Duration(rapid.IntRange(low, high).Draw(t, label)) * time.Second
		}
		m := &breakerModel{state: strategies.StateClosed, Breaker: strategies.Breaker{
			FailureRatio:        rapid.SampledFrom([]float64{0.1, 0.5, 0.7, 1}).Draw(t, "ratio"),
			MinimumThroughput:   rapid.IntRange(0, 6).Draw(t, "minimum"),
			QuietFailures:       rapid.IntRange(0, 3).Draw(t, "quiet"),
			ConsecutiveFailures: rapid.IntRange(0, 5).Draw(t, "consecutive"),
			SamplingDuration:    seconds("window", 1, 10),
			BreakDuration:       seconds("break", 0, 3),
			MaxBreakDuration:    1, // no growth, and so no jitter
			ProbeLease:          seconds("lease", 0, 2),
		}}
		stack, err := strategies.NewStack(strategies.Config{Base: holdingBase}, m.Breaker)
		require.NoError(t, err)
		const key = "http://host:80"
		require.NoError(t, stack.Breakers().Reset(key))

		var inFlight []*heldCall
		eras := map[*heldCall]int{}
		start := func(t *rapid.T) {
			call, want := startHeldCall(t, stack, "host"), "refused"
			if m.admit(call) {
				inFlight, eras[call], want = append(inFlight, call), m.era, "sent"
			}
			require.Equal(t, want, call.state())
		}
		finish := func(t *rapid.T) {
			call, status := takeAny(t, &inFlight), rapid.SampledFrom([]int{500, 500, 200, 429}).Draw(t, "status")
			call.answer <- status
			<-call.done
			if eras[call] == m.era {
				m.record(call, status)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"start":  start,
			"finish": finish,
			"crowd": func(t *rapid.T) {
				for range 5 {
					start(t)
				}
			},
			"finish all": func(t *rapid.T) {
				for len(inFlight) > 0 {
					finish(t)
				}
			},
			"wait": func(*rapid.T) { time.Sleep(seconds("wait", 1, 4)) },
			"by hand": func(t *rapid.T) {
				if m.state != strategies.StateIsolated && rapid.Bool().Draw(t, "isolate") {
					require.NoError(t, stack.Breakers().Isolate(key))
					m.enter(strategies.StateIsolated)
				} else {
					require.NoError(t, stack.Breakers().Reset(key))
					m.enter(strategies.StateClosed)
				}
			},
			"": func(t *rapid.T) { require.Equal(t, m.state, stack.Breakers().List()[0].State) },
		})
	})
}

// limiterModel gives each free permit to the earliest waiter whose host has room.
type limiterModel struct {
	strategies.Concurrency
	sent, queued []*heldCall
}

func (m *limiterModel) hasRoom(call *heldCall) bool {
	onHost := 0
	for _, other := range m.sent {
		if other.host == call.host {
			onHost++
		}
	}
	return (m.Limit == 0 || len(m.sent) < m.Limit) && onHost < m.PerHost
}

func (m *limiterModel) grant() {
	m.queued = slices.DeleteFunc(m.queued, func(call *heldCall) bool {
		room := m.hasRoom(call)
		if room {
			m.sent = append(m.sent, call)
		}
		return room
	})
}

func TestLimiterFollowsItsModel(t *testing.T) {
	checkModel(t, func(t *rapid.T) {
		m := &limiterModel{Concurrency: strategies.Concurrency{
			Limit:     rapid.IntRange(0, 4).Draw(t, "limit"),
			PerHost:   rapid.IntRange(1, 3).Draw(t, "per host"),
			QueueSize: rapid.IntRange(0, 6).Draw(t, "queue"),
		}}
		stack, err := strategies.NewStack(strategies.Config{Base: holdingBase}, m.Concurrency)
		require.NoError(t, err)
		start := func(t *rapid.T) {
			switch call := startHeldCall(t, stack, rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "host")); {
			case m.hasRoom(call):
				m.sent = append(m.sent, call)
			case len(m.queued) < m.QueueSize:
				m.queued = append(m.queued, call)
			default:
				require.Equal(t, "refused", call.state())
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"start": start,
			"crowd": func(t *rapid.T) {
				for range 4 {
					start(t)
				}
			},
			"finish":          func(t *rapid.T) { takeAny(t, &m.sent).answer <- 200 },
			"cancel a call":   func(t *rapid.T) { takeAny(t, &m.sent).cancel() },
			"cancel a waiter": func(t *rapid.T) { takeAny(t, &m.queued).cancel() },
			"cancel the waiter whose turn is coming": func(t *rapid.T) {
				// With more in the queue, the race would decide who is next.
				if len(m.queued) != 1 {
					t.Skip()
				}
				takeAny(t, &m.sent).answer <- 200
				go takeAny(t, &m.queued).cancel()
			},
			"": func(t *rapid.T) {
				synctest.Wait()
				m.grant()
				for state, calls := range map[string][]*heldCall{"sent": m.sent, "queued": m.queued} {
					for _, call := range calls {
						require.Equal(t, state, call.state())
					}
				}
				inFlight, queued := stack.InFlight()
				require.Equal(t, []int{len(m.sent), len(m.queued)}, []int{inFlight, queued})
			},
		})
	})
}

// Calls, deadlines and queue timeouts all end on whole seconds, so they keep coinciding.
func TestLimiterLosesNoPermitWhenGrantsAndCancellationsCoincide(t *testing.T) {
	checkModel(t, func(t *rapid.T) {
		limits := strategies.Concurrency{Limit: 3, PerHost: 2, QueueSize: 20, QueueTimeout: 3 * time.Second}
		var mu sync.Mutex
		inBase, most := map[string]int{}, map[string]int{}
		count := func(host string, change int) {
			mu.Lock()
			defer mu.Unlock()
			for _, key := range []string{host, "all"} {
				inBase[key] += change
				most[key] = max(most[key], inBase[key])
			}
		}
		stack, err := strategies.NewStack(strategies.Config{Base: httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			count(req.URL.Host, 1)
			defer count(req.URL.Host, -1)
			time.Sleep(time.Second)
			return &http.Response{StatusCode: 200, Body: http.NoBody}, nil
		})}, limits)
		require.NoError(t, err)

		var calls sync.WaitGroup
		call := func(host int, patience time.Duration) {
			ctx, cancel := context.WithTimeout(context.Background(), patience)
			defer cancel()
			req, _ := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprint("http://host", host), nil)
			_, _ = stack.RoundTrip(req)
		}
		for i, patience := range rapid.SliceOfN(rapid.IntRange(1, 4), 10, 30).Draw(t, "patience") {
			calls.Go(func() { call(i%2, time.Duration(patience)*time.Second) })
		}
		calls.Wait()
		inFlight, queued := stack.InFlight()
		require.Equal(t, []int{0, 0}, []int{inFlight, queued})
		require.Equal(t, limits.Limit, most["all"])
		require.LessOrEqual(t, max(most["host0"], most["host1"]), limits.PerHost)

		for host := range 2 {
			clear(most)
			for range 3 {
				calls.Go(func() { call(host, time.Hour) })
			}
			calls.Wait()
			require.Equal(t, limits.PerHost, slices.Max(slices.Collect(maps.Values(most))), "a host has all its permits again")
		}
	})
}
