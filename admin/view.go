package admin

import (
	"math"
	"slices"
	"time"

	"github.com/steady-http/steady/strategies"
)

// A clientView is what the API and the page tell of a client.
type clientView struct {
	Name        string     `json:"name"`
	InFlight    int        `json:"in_flight"`
	Queued      int        `json:"queued"`
	AllIsolated bool       `json:"all_isolated"`
	States      tally      `json:"states"`
	Hosts       []hostView `json:"hosts"`
}

type tally struct {
	Closed   int `json:"closed"`
	Open     int `json:"open"`
	HalfOpen int `json:"half_open"`
	Isolated int `json:"isolated"`
}

type hostView struct {
	Key         string           `json:"key"`
	State       strategies.State `json:"state"`
	Since       time.Time        `json:"since,omitzero"`
	Attempts    int              `json:"attempts"`
	Failures    int              `json:"failures"`
	FailureRate float64          `json:"failure_rate"`
	InFlight    int              `json:"in_flight"`
	Probes      int              `json:"probes"`
	// NextProbeIn is in seconds. It is zero once the break has run out, and nil unless the breaker is open.
	NextProbeIn *float64 `json:"next_probe_in,omitempty"`
}

func tallyOf(breakers []strategies.BreakerStatus) (t tally) {
	for i := range breakers {
		switch breakers[i].State {
		case strategies.StateClosed:
			t.Closed++
		case strategies.StateOpen:
			t.Open++
		case strategies.StateHalfOpen:
			t.HalfOpen++
		case strategies.StateIsolated:
			t.Isolated++
		}
	}
	return t
}

// Hosts are listed in this order. Open and half-open share a place, so that a
// row holds still during an outage.
const (
	rankTripped = iota
	rankIsolated
	rankFailing
	rankFine
	ranks
)

func rank(b *strategies.BreakerStatus) int {
	switch {
	case b.State == strategies.StateIsolated:
		return rankIsolated
	case b.State != strategies.StateClosed:
		return rankTripped
	case b.Failures > 0:
		return rankFailing
	}
	return rankFine
}

// worstFirst orders breakers by rank, and returns up to limit after the first skip.
func worstFirst(breakers []strategies.BreakerStatus, skip, limit int) []hostView {
	hosts, now := make([]hostView, 0, min(limit, len(breakers))), time.Now()
	for r := range ranks {
		for i := 0; i < len(breakers) && len(hosts) < limit; i++ {
			switch b := &breakers[i]; {
			case rank(b) != r:
			case skip > 0:
				skip--
			default:
				hosts = append(hosts, viewHost(b, now))
			}
		}
	}
	return hosts
}

func viewHost(b *strategies.BreakerStatus, now time.Time) hostView {
	host := hostView{
		Key: b.Key, State: b.State, Since: b.Since.Round(time.Millisecond).UTC(),
		Attempts: b.Attempts, Failures: b.Failures, InFlight: b.InFlight, Probes: b.Probes,
	}
	if b.Attempts > 0 {
		host.FailureRate = float64(b.Failures) / float64(b.Attempts)
	}
	if b.State == strategies.StateOpen {
		host.NextProbeIn = new(math.Ceil(max(0, b.NextProbe.Sub(now).Seconds())*1000) / 1000)
	}
	return host
}

// view describes a client, and returns the breakers that match the filter for
// the caller to choose its Hosts from.
func (c client) view(f filter) (clientView, []strategies.BreakerStatus) {
	breakers := c.Breakers().List()
	view := clientView{Name: c.name, AllIsolated: c.Breakers().AllIsolated(), States: tallyOf(breakers)}
	view.InFlight, view.Queued = c.InFlight()
	return view, slices.DeleteFunc(breakers, f.excludes)
}
