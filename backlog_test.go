package steady_test

import (
	"context"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

// A latencyModel returns how long a request takes that arrives at the given
// time. Trouble starts at zero and ends at troubleLength.
type latencyModel func(at time.Duration, rng *rand.Rand) time.Duration

const troubleLength = 30 * time.Second

func inTrouble(at time.Duration) bool { return at >= 0 && at < troubleLength }

// workerPool is a server with one queue, whose service time rises to slowed.
func workerPool(workers int, slowed time.Duration, spread float64) latencyModel {
	free := make([]time.Duration, workers)
	for i := range free {
		free[i] = -time.Hour
	}
	return func(at time.Duration, rng *rand.Rand) time.Duration {
		next := 0
		for i := range free {
			if free[i] < free[next] {
				next = i
			}
		}
		start, service := max(at, free[next]), 2*time.Millisecond
		if inTrouble(start) {
			service = slowed
		}
		free[next] = start + time.Duration(float64(service)*math.Exp(spread*rng.NormFloat64()))
		return free[next] - at
	}
}

// slowButParallel is a server that gets slower without queueing.
func slowButParallel(latency func(at time.Duration) time.Duration, spread float64) latencyModel {
	return func(at time.Duration, rng *rand.Rand) time.Duration {
		if !inTrouble(at) {
			return 20 * time.Millisecond
		}
		return min(9*time.Second, time.Duration(float64(latency(at))*math.Exp(spread*rng.NormFloat64())))
	}
}

type backlogTally struct{ shed, timedOut, failedAfter atomic.Int64 }

func playBacklog(t *testing.T, seed uint64, perSecond float64, model latencyModel, options ...steady.Option) *backlogTally {
	var tally backlogTally
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		rng, zero := rand.New(rand.NewPCG(seed, 1)), time.Now().Add(2*time.Second)
		client, _ := newClient(t, httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
			mu.Lock()
			took := model(time.Since(zero), rng)
			mu.Unlock()
			if take(req.Context(), took) != nil {
				tally.timedOut.Add(1)
				return nil, req.Context().Err()
			}
			return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
		}), options...)

		var calls sync.WaitGroup
		for gaps := rand.New(rand.NewPCG(seed, 2)); time.Since(zero) < troubleLength+10*time.Second; {
			time.Sleep(time.Duration(gaps.ExpFloat64() / perSecond * float64(time.Second)))
			calls.Go(func() {
				after := time.Since(zero) > troubleLength
				err := get(t.Context(), client, "http://api.test/").err
				if errors.Is(err, steady.ErrConcurrencyLimit) && strings.Contains(err.Error(), "Concurrency.ShedBacklog") {
					tally.shed.Add(1)
				}
				if err != nil && after {
					tally.failedAfter.Add(1)
				}
			})
		}
		calls.Wait()
	})
	return &tally
}

func TestABacklogIsShedBeforeItTimesOut(t *testing.T) {
	for name, model := range map[string]func() latencyModel{
		"one worker":        func() latencyModel { return workerPool(1, 100*time.Millisecond, 0) },
		"uneven work":       func() latencyModel { return workerPool(1, 100*time.Millisecond, 0.5) },
		"a pool of workers": func() latencyModel { return workerPool(8, 400*time.Millisecond, 0.3) },
		"a milder overload": func() latencyModel { return workerPool(2, 50*time.Millisecond, 0.3) },
	} {
		t.Run(name, func(t *testing.T) {
			with := playBacklog(t, 1, 80, model())
			without := playBacklog(t, 1, 80, model(), func(o *steady.Options) { o.Concurrency.ShedBacklog = false })
			assert.Positive(t, with.shed.Load())
			assert.Zero(t, without.shed.Load())
			assert.Less(t, with.timedOut.Load(), without.timedOut.Load()/3)
			assert.LessOrEqual(t, with.failedAfter.Load(), int64(20))
		})
	}
}

func TestAHostThatIsOnlySlowIsNotShed(t *testing.T) {
	step := func(to time.Duration) func(time.Duration) time.Duration {
		return func(time.Duration) time.Duration { return to }
	}
	ramp := func(at time.Duration) time.Duration { return 20*time.Millisecond + at/5 }
	for name, model := range map[string]latencyModel{
		"a step to 3 s":           slowButParallel(step(3*time.Second), 0),
		"a step to 9 s":           slowButParallel(step(9*time.Second), 0),
		"a step, a little spread": slowButParallel(step(6*time.Second), 0.1),
		"a step, spread":          slowButParallel(step(4*time.Second), 0.3),
		"a step, widely spread":   slowButParallel(step(2*time.Second), 1),
		"a ramp to 6 s":           slowButParallel(ramp, 0),
		"a ramp, a little spread": slowButParallel(ramp, 0.1),
	} {
		t.Run(name, func(t *testing.T) {
			for seed, perSecond := range []float64{5, 30, 80} {
				assert.Zero(t, playBacklog(t, uint64(seed), perSecond, model).shed.Load(), "%v calls a second", perSecond)
			}
		})
	}
}

func TestALimiterThatIsOffShedsNothingWhoeverWatches(t *testing.T) {
	off := func(o *steady.Options) { o.Concurrency.Limit, o.Concurrency.PerHost = 0, 0 }
	watched := steady.WithObserver(func(context.Context, steady.Event) {})
	assert.Zero(t, playBacklog(t, 1, 80, workerPool(1, 100*time.Millisecond, 0), off).shed.Load())
	assert.Zero(t, playBacklog(t, 1, 80, workerPool(1, 100*time.Millisecond, 0), off, watched).shed.Load())
}

// A trickle is an upload that gives a byte a second.
type trickle struct{ left int }

func (u *trickle) Read(p []byte) (int, error) {
	if u.left == 0 {
		return 0, io.EOF
	}
	time.Sleep(time.Second)
	u.left--
	return copy(p, "x"), nil
}

func TestUploadsThatGrowLongerAreNoSignOfOverload(t *testing.T) {
	for _, adaptive := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			client, _ := newClient(t, httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
				defer req.Body.Close()
				_, err := io.Copy(io.Discard, req.Body)
				return &http.Response{StatusCode: http.StatusOK}, err
			}), func(o *steady.Options) { o.TotalTimeout, o.Concurrency.Adaptive = 0, adaptive })

			var calls sync.WaitGroup
			var failed atomic.Int32
			for i := range 400 {
				calls.Go(func() {
					if send(client, newRequest(t.Context(), http.MethodPut, "http://api.test/", &trickle{1 + i/8})).err != nil {
						failed.Add(1)
					}
				})
				time.Sleep(251 * time.Millisecond)
			}
			calls.Wait()
			assert.Zero(t, failed.Load())
		})
	}
}
