package bench

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var outageSubjects = []subject{steadyDefault, failsafeDotnet, failsafeTuned, retryableAlone, retryableBroken}

var (
	hangScenario = scenario{
		name: "60 s hang, 2 hosts", chart: "hang", aside: ", a third of them to a healthy host",
		rate: 150, length: time.Minute, fault: hang, host: oneInThreeHealthy,
	}
	stormScenario = scenario{name: "Retry storm", chart: "storm", rate: 80, length: 20 * time.Second, fault: queueing(100, 10)}
	quotaScenario = scenario{name: "Over quota", chart: "quota", rate: 100, length: time.Minute, fault: quota(70), servable: 0.7}
	poolScenario  = scenario{name: "Worker pool slows", rate: 100, length: 30 * time.Second, fault: pool(20, exponential(150*time.Millisecond), 5)}
	slowScenario  = scenario{
		name: "Slower for good", rate: 100, length: 2 * time.Minute, coolDown: time.Nanosecond, servable: 1,
		fault: switching(spread(serviceTime, 0.7), spread(2*time.Second, 0.7)),
	}
)

var mainOutages = []scenario{
	{name: "Flaky, 15% errors", chart: "flaky", rate: 100, length: time.Minute, fault: failing(0.15), servable: 1},
	{name: "Brownout, 35% errors", chart: "brownout", rate: 100, length: time.Minute, fault: failing(0.35), servable: 1},
	{name: "2 s blip", chart: "blip", rate: 100, length: 2 * time.Second, fault: failing(1), servable: 1},
	{name: "60 s down", chart: "down", rate: 100, length: time.Minute, fault: failing(1)},
	hangScenario,
	stormScenario,
	quotaScenario,
	{name: "Quiet host hangs", rate: 0.3, length: 10 * time.Minute, fault: hang},
}

var furtherOutages = []scenario{
	{name: "Fleet of 50 clients", chart: "fleet", clients: 50, rate: 200, length: 20 * time.Second, fault: queueing(250, 25)},
	{name: "Flapping host", chart: "flapping", rate: 100, length: time.Minute, fault: flapping(3*time.Second, 7*time.Second), servable: 1},
	{name: "300 ms deadlines, 15% errors", deadline: 300 * time.Millisecond, rate: 100, length: time.Minute, fault: failing(0.15), servable: 1},
	{name: "300 ms deadlines, 30 s hang", deadline: 300 * time.Millisecond, rate: 100, length: 30 * time.Second, fault: hang},
	{name: "Webhooks, 50,000 hosts", host: subscriber, rate: 500, length: 2 * time.Minute, fault: hang, warmUp: time.Second, coolDown: 10 * time.Second},
	{name: "4 s blip", rate: 100, length: 4 * time.Second, fault: failing(1), servable: 1, coolDown: 30 * time.Second},
	{name: "2 s blip, 400 calls/s", rate: 400, length: 2 * time.Second, fault: failing(1), servable: 1, coolDown: 30 * time.Second},
	{name: "Brownout, 60% errors", rate: 100, length: time.Minute, fault: failing(0.6), servable: 1, coolDown: 30 * time.Second},
	slowScenario,
	{name: "Mild overload", rate: 80, length: time.Minute, fault: queueing(100, 60), servable: 0.75},
	poolScenario,
	{name: "Tight quota", rate: 100, length: time.Minute, fault: quota(20), servable: 0.2, coolDown: 30 * time.Second},
}

func oneInThreeHealthy(rng *rand.Rand) string {
	if rng.IntN(3) == 0 {
		return healthyHost
	}
	return sickHost
}

// subscriber picks among 50,000 hosts of which 2% are sick. Half of the calls go to the busiest 500.
func subscriber(rng *rand.Rand) string {
	n := rng.IntN([]int{500, 50_000}[rng.IntN(2)])
	if n%50 == 0 {
		return fmt.Sprint(n, ".", sickHost)
	}
	return fmt.Sprint(n, ".", healthyHost)
}

var outageMeasures = []struct {
	caption string
	of      func(tally) float64
}{
	{"Calls lost", func(t tally) float64 { return t.lost }},
	{"Requests wasted", func(t tally) float64 { return t.wasted }},
	{"Seconds waited for calls that failed", func(t tally) float64 { return t.waited }},
}

func reportOutages(t *testing.T, s *section) {
	columns := append([]string{"Scenario"}, names(outageSubjects)...)
	var tables []*table
	for _, m := range outageMeasures {
		tables = append(tables, s.table(m.caption, columns...))
	}
	failed := s.table("All calls that failed, lost or not", columns...)
	addRow := func(label string, tallies []tally) {
		for i, m := range outageMeasures {
			tables[i].add(label, leastInBold(tallies, m.of)...)
		}
		failed.add(label, leastInBold(tallies, func(t tally) float64 { return t.failed })...)
	}
	better := s.table("Where a peer loses fewer calls", "Scenario", "Peer", "Lost: peer / steady", "Wasted: peer / steady", "Waited: peer / steady")
	group := func(label string, scenarios []scenario) []tally {
		totals := make([]tally, len(outageSubjects))
		for _, sc := range scenarios {
			tallies, traces := compare(t, sc, outageSubjects)
			addRow(sc.name, tallies)
			for i := range totals {
				totals[i].add(tallies[i], 1)
			}
			if peer := bestPeer(tallies); tallies[peer].lost+1 <= tallies[0].lost {
				cells := []string{outageSubjects[peer].name}
				for _, m := range outageMeasures {
					cells = append(cells, whole(m.of(tallies[peer]))+" / "+whole(m.of(tallies[0])))
				}
				better.add(sc.name, cells...)
			}
			if *update && sc.chart != "" {
				require.NoError(t, os.WriteFile(filepath.Join(chartDir, sc.chart+".svg"), chart(names(outageSubjects), traces), 0o644))
			}
		}
		addRow(bold(label), totals)
		return totals
	}

	totals := group("All main outages", mainOutages)
	ours, best := totals[0], totals[bestPeer(totals)]
	s.target("Main outages: 5x fewer calls lost than the best peer", 5*ours.lost <= best.lost, "%.1fx", best.lost/ours.lost)
	s.target("No more requests wasted than that peer", ours.wasted <= best.wasted, "%.1fx fewer", best.wasted/ours.wasted)
	s.target("No more waiting than that peer", ours.waited <= best.waited, "%.1fx less", best.waited/ours.waited)

	totals = group("All further outages", furtherOutages)
	ours, best = totals[0], totals[bestPeer(totals)]
	s.target("Further outages: fewer calls lost than the best peer", ours.lost < best.lost, "%.1fx", best.lost/ours.lost)
}

// bestPeer returns the index of the peer that lost fewest calls.
func bestPeer(tallies []tally) int {
	peers := tallies[1:]
	return 1 + slices.Index(peers, slices.MinFunc(peers, func(a, b tally) int { return cmp.Compare(a.lost, b.lost) }))
}

func leastInBold(tallies []tally, of func(tally) float64) (cells []string) {
	least := whole(of(slices.MinFunc(tallies, func(a, b tally) int { return cmp.Compare(of(a), of(b)) })))
	for _, t := range tallies {
		cell := whole(of(t))
		if cell == least {
			cell = bold(cell)
		}
		cells = append(cells, cell)
	}
	return cells
}
