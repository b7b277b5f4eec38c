package bench

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/steady-http/steady"
)

func reportQuota(t *testing.T, s *section) {
	const perSecond = 70
	subjects := []subject{
		{"steady, `FollowHeaders`", standard(func(o *steady.Options) { o.RateLimit.FollowHeaders = true })},
		retryableAlone,
		{"steady, defaults", standard()},
		failsafeTuned,
	}
	sc := quotaScenario
	sc.fault = quota(perSecond)

	table := s.table("100 calls a second against a quota of 70, for 60 s", "Client", "Quota used", "429s drawn", "Calls failed", "Mean call, s")
	var used, throttled []float64
	for i, subject := range subjects {
		tr := simulate(t, sc, subject.wrap, 1)
		served := tr.count(func(r request) bool { return r.status == http.StatusOK && during(r.at, sc.length) })
		used = append(used, served/(perSecond*sc.length.Seconds()))
		throttled = append(throttled, tr.count(func(r request) bool { return r.status == http.StatusTooManyRequests }))
		table.add(subject.name, percent(used[i]), whole(throttled[i]), whole(tr.tally().failed), fmt.Sprintf("%.1f", tr.meanCall()))
	}
	s.target("95% of the quota used", used[0] >= 0.95, "%s", percent(used[0]))
	s.target("A twentieth of go-retryablehttp's 429s", 20*throttled[0] <= throttled[1], "%s against %s", whole(throttled[0]), whole(throttled[1]))
}

// meanCall is the seconds that a call begun during the fault took.
func (tr trace) meanCall() float64 {
	var seconds, calls float64
	for _, c := range tr.calls {
		if during(c.at, tr.length) {
			seconds, calls = seconds+c.took.Seconds(), calls+1
		}
	}
	return seconds / calls
}
