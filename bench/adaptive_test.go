package bench

import (
	"testing"
	"time"

	"github.com/steady-http/steady"
)

func reportAdaptive(t *testing.T, s *section) {
	failsafeAdaptive := tuned
	failsafeAdaptive.adaptive = true
	subjects := []subject{
		{"steady, defaults", standard()},
		{"steady, `Adaptive`", standard(func(o *steady.Options) { o.Concurrency.Adaptive = true })},
		{"failsafe-go, tuned, adaptive limiter", perHost(failsafeAdaptive.wrap)},
	}
	columns := append([]string{"Scenario"}, names(subjects)...)
	spent, failed := s.table("Seconds that callers spent in calls", columns...), s.table("Calls that failed, refusals included", columns...)
	run := func(sc scenario) (fixed, adaptive tally) {
		tallies, _ := compare(t, sc, subjects)
		spent.add(sc.name, leastInBold(tallies, func(t tally) float64 { return t.spent })...)
		failed.add(sc.name, leastInBold(tallies, func(t tally) float64 { return t.failed })...)
		return tallies[0], tallies[1]
	}

	for _, sc := range []scenario{stormScenario, hangScenario} {
		fixed, adaptive := run(sc)
		s.target(sc.name+": callers wait half as long", 2*adaptive.spent <= fixed.spent, "%.1fx less", fixed.spent/adaptive.spent)
	}
	run(poolScenario)
	run(slowScenario)
	varied := spread(200*time.Millisecond, 1)
	_, healthy := run(scenario{name: "Healthy, varied latency", rate: 200, length: time.Second, fault: switching(varied, varied)})
	s.target("A healthy host loses under 1% of its calls", healthy.failed < 0.01*healthy.calls, "%s", percent(healthy.failed/healthy.calls))
}
