package bench

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// An op is one of whatever is timed. It fails if it did not do what it should.
type op func() error

// A workload is an op for each goroutine.
type workload []op

// A cost is the wall time and the allocations of one op.
type cost struct{ ns, allocs float64 }

func (c cost) String() string {
	took := whole(c.ns) + " ns"
	if c.ns >= 1e6 {
		took = fmt.Sprintf("%.1f ms", c.ns/1e6)
	} else if c.ns >= 1e4 {
		took = whole(c.ns/1e3) + " µs"
	}
	return fmt.Sprintf("%s (%s)", took, whole(max(0, c.allocs)))
}

// run has each goroutine do its op so many times.
func (w workload) run(t *testing.T, times int) cost {
	var before, after runtime.MemStats
	var running sync.WaitGroup
	errs := make([]error, len(w))
	runtime.ReadMemStats(&before)
	start := time.Now()
	for i, do := range w {
		running.Go(func() {
			for range times {
				if err := do(); err != nil {
					errs[i] = err
					return
				}
			}
		})
	}
	running.Wait()
	elapsed, ops := time.Since(start), float64(times*len(w))
	runtime.ReadMemStats(&after)
	require.NoError(t, errors.Join(errs...))
	return cost{float64(elapsed) / ops, float64(after.Mallocs-before.Mallocs) / ops}
}

// turn is long enough for a workload to pay for collecting its own garbage,
// and for the start of its goroutines not to matter.
func (w workload) turn() time.Duration {
	return 25*time.Millisecond + time.Duration(len(w))*1500*time.Microsecond
}

// calibrate returns how many times to run the workload in one turn.
func (w workload) calibrate(t *testing.T) int {
	for times := 1; ; times *= 4 {
		if each := w.run(t, times).ns * float64(len(w)); each*float64(times) >= float64(w.turn()/4) {
			return max(1, int(float64(w.turn())/each))
		}
	}
}

// race gives the workloads a turn each, round after round for about the given
// time, so that the machine's moods strike all alike. It returns each one's costs by round.
func race(t *testing.T, budget time.Duration, workloads ...workload) [][]cost {
	fewestRounds := 3
	if *brief {
		fewestRounds, budget = 1, budget/8
	}
	times, costs := make([]int, len(workloads)), make([][]cost, len(workloads))
	for i, w := range workloads {
		times[i] = w.calibrate(t)
	}
	runtime.GC()
	for round, start := 0, time.Now(); round < fewestRounds || time.Since(start) < budget; round++ {
		// In a fixed order, each would always inherit the same one's garbage.
		for _, i := range rand.Perm(len(workloads)) {
			costs[i] = append(costs[i], workloads[i].run(t, times[i]))
		}
	}
	return costs
}

// median compares two workloads within each round, and returns the median result.
func median(a, b []cost, compare func(a, b cost) float64) float64 {
	results := make([]float64, len(a))
	for round := range a {
		results[round] = compare(a[round], b[round])
	}
	slices.Sort(results)
	return (results[(len(a)-1)/2] + results[len(a)/2]) / 2
}

func added(rounds, baseline []cost) cost {
	return cost{
		ns:     median(rounds, baseline, func(a, b cost) float64 { return a.ns - b.ns }),
		allocs: median(rounds, baseline, func(a, b cost) float64 { return a.allocs - b.allocs }),
	}
}

// callers has each goroutine call the URLs in turn, with a cancellable context of its own.
func callers(t *testing.T, goroutines int, transport http.RoundTripper, urls ...string) (w workload) {
	for range goroutines {
		ctx, cancel := context.WithCancel(context.Background())
		t.Cleanup(cancel)
		var requests []*http.Request
		for _, url := range urls {
			requests = append(requests, get(ctx, url))
		}
		next := 0
		w = append(w, func() error {
			next = (next + 1) % len(requests)
			return consume(transport.RoundTrip(requests[next]))
		})
	}
	return w
}

// A contest is one row of a table of costs.
type contest struct {
	label string
	// enter builds the workloads by column. One under baseline is subtracted from the others.
	enter func(t *testing.T) map[string]workload
}

// The columns of those tables.
const (
	baseline     = "baseline"
	bySteady     = "steady"
	byFailsafe   = "failsafe-go"
	byRetryable  = "go-retryablehttp"
	byGobreaker  = "gobreaker"
	byBoth       = "go-retryablehttp + gobreaker"
	byHedgedhttp = "hedgedhttp"
)

// standings are the costs in a contest, by column.
type standings map[string]cost

// lead is how many times cheaper steady is than the cheapest peer, if there is one.
func (s standings) lead() (times float64, contested bool) {
	for column, c := range s {
		if ratio := c.ns / max(1, s[bySteady].ns); column != bySteady && (!contested || ratio < times) {
			times, contested = ratio, true
		}
	}
	return times, contested
}

// decide pools the rounds of several heats. Each has new instances, because one
// can be lucky or unlucky for life in where its memory lies.
func (c contest) decide(t *testing.T) standings {
	heats := 5
	if *brief {
		heats = 1
	}
	rounds := map[string][]cost{}
	for range heats {
		// A subtest, so that its state is garbage before the next one.
		t.Run(c.label, func(t *testing.T) {
			var columns []string
			var workloads []workload
			for column, w := range c.enter(t) {
				columns, workloads = append(columns, column), append(workloads, w)
			}
			for i, costs := range race(t, time.Duration(13*len(workloads))*workloads[0].turn(), workloads...) {
				rounds[columns[i]] = append(rounds[columns[i]], costs...)
			}
		})
	}
	result := standings{}
	for column, costs := range rounds {
		subtract, found := rounds[baseline]
		if !found {
			subtract = make([]cost, len(costs))
		}
		if column != baseline {
			result[column] = added(costs, subtract)
		}
	}
	return result
}

// costTable decides the contests and returns their standings, in order.
func costTable(t *testing.T, s *section, caption string, peers []string, contests []contest) (all []standings) {
	columns := append([]string{bySteady}, peers...)
	heading := append([]string{"Case"}, columns...)
	if len(peers) > 0 {
		heading = append(heading, "Cheapest peer ÷ steady")
	}
	table := s.table(caption, heading...)
	for _, c := range contests {
		result, cells := c.decide(t), make([]string, len(heading)-1)
		for i, column := range columns {
			if cost, entered := result[column]; entered {
				cells[i] = cost.String()
			}
		}
		if lead, contested := result.lead(); contested {
			cells[len(columns)] = fmt.Sprintf("%.1fx", lead)
			if lead < 1 {
				cells[len(columns)] = bold(fmt.Sprintf("%.2fx, peer wins", lead))
			}
		}
		table.add(c.label, cells...)
		all = append(all, result)
	}
	return all
}
