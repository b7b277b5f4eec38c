package bench

import (
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cristalhq/hedgedhttp"
	"github.com/failsafe-go/failsafe-go/budget"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"

	"github.com/steady-http/steady"
)

func withHedgedhttp(delay time.Duration) wrapper {
	return func(base http.RoundTripper) http.RoundTripper {
		return must(hedgedhttp.NewRoundTripper(delay, 2, base))
	}
}

func quantileHedge() hedgepolicy.Builder[*http.Response] {
	return hedgepolicy.NewBuilderWithDelayQuantile[*http.Response](0.95, 1000, 20)
}

var hedgeSubjects = []subject{
	{"No hedging", bare},
	{"steady, `MaxHedges = 1`", standard(func(o *steady.Options) { o.Hedge.MaxHedges = 1 })},
	{"failsafe-go, p95", withPolicy(func() policy { return quantileHedge().Build() })},
	{"failsafe-go, p95 and a budget", withPolicy(func() policy { return quantileHedge().WithBudget(budget.New()).Build() })},
	{"hedgedhttp, 32 ms set by hand", withHedgedhttp(32 * time.Millisecond)},
}

func reportHedging(_ *testing.T, s *section) {
	usual := straggling(spread(serviceTime, 0.2), 0.03, 50)
	stragglers := hedgeTable(s, "3% of answers are 50 times slower", switching(usual, usual))
	unhedged, ours := stragglers[0], stragglers[1]
	gain := float64(unhedged.p99) / float64(ours.p99)
	s.target("p99 falls 10x", gain >= 10, "%.1fx", gain)
	s.target("At most 6% more requests", ours.extra <= 0.06, "%s", percent(ours.extra))

	ours = hedgeTable(s, "All answers become 10 times slower", switching(usual, spread(10*serviceTime, 0.2)))[1]
	s.target("At most 15% more requests when all answers slow down", ours.extra <= 0.15, "%s", percent(ours.extra))
}

type hedging struct {
	p50, p99 time.Duration
	extra    float64 // requests, as a share of the calls
}

// hedgeTable runs in real time, all subjects at once: hedgedhttp's package-level
// pools of goroutines and timers cannot enter a synctest bubble.
func hedgeTable(s *section, caption string, f fault) []hedging {
	sc := scenario{rate: 400, warmUp: 3 * time.Second, length: 10 * time.Second, coolDown: time.Nanosecond, fault: f}
	results := make([]hedging, len(hedgeSubjects))
	var running sync.WaitGroup
	for i, subject := range hedgeSubjects {
		running.Go(func() { results[i] = play(sc, subject.wrap, 1).hedging() })
	}
	running.Wait()

	table := s.table(caption, "Client", "p50, ms", "p99, ms", "Extra requests")
	for i, r := range results {
		table.add(hedgeSubjects[i].name, whole(r.p50.Milliseconds()), whole(r.p99.Milliseconds()), percent(r.extra))
	}
	return results
}

func (tr trace) hedging() hedging {
	var latencies []time.Duration
	for _, c := range tr.calls {
		if c.at >= 0 {
			latencies = append(latencies, c.took)
		}
	}
	slices.Sort(latencies)
	n, requests := len(latencies), tr.count(func(r request) bool { return r.at >= 0 })
	return hedging{p50: latencies[n/2], p99: latencies[n*99/100], extra: requests/float64(n) - 1}
}
