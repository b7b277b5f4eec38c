package admin

import (
	"slices"
	"strings"
	"time"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/strategies"
)

// A finding is a status and the reason for it.
type finding struct {
	Status Status `json:"status"`
	Reason string `json:"reason,omitempty"`
}

// worst breaks a tie by the reason, so that the order of hosts does not matter.
func worst(a, b finding) finding {
	if worse(a.Status, b.Status) != a.Status || a.Status == b.Status && b.Reason < a.Reason {
		return b
	}
	return a
}

// A pool sums up breakers that stand in for each other: a client's endpoints, or
// one host alone.
type pool struct {
	closed, isolated, tripped int

	// Whether this holds for any of the tripped ones.
	called, halfOpen, pastFirstProbe bool
}

// finding takes the tripped breakers together, because light traffic probes only
// the first of several endpoints, and the silence of the others means nothing.
func (p pool) finding() finding {
	switch {
	case p.isolated+p.tripped == 0:
		return finding{Status: Healthy}
	case p.closed > 0:
		return finding{Degraded, "some endpoints are down"}
	case p.tripped == 0:
		return finding{Unhealthy, "isolated"}
	case !p.called:
		return finding{Degraded, "no call has come since the break ran out"}
	case p.halfOpen && !p.pastFirstProbe:
		return finding{Degraded, "the first probe is under way"}
	}
	return finding{Unhealthy, "the breaker is open"}
}

// A judge finds the status of one client.
type judge struct {
	outages     outages
	allIsolated bool
	quietBefore time.Time
}

func (j judge) add(p *pool, key string, state strategies.State) {
	switch state {
	case strategies.StateClosed:
		p.closed++
	case strategies.StateIsolated:
		p.isolated++
	default:
		o := j.outages[key]
		p.tripped++
		p.called = p.called || o.probing || o.idleSince.After(j.quietBefore)
		p.halfOpen = p.halfOpen || state == strategies.StateHalfOpen
		p.pastFirstProbe = p.pastFirstProbe || o.pastFirstProbe
	}
}

func (j judge) client(options steady.Options, breakers []strategies.BreakerStatus) finding {
	result := finding{Status: Healthy}
	if j.allIsolated {
		if !slices.ContainsFunc(breakers, func(b strategies.BreakerStatus) bool { return b.State != strategies.StateIsolated }) {
			return finding{Unhealthy, "isolated"}
		}
		result = finding{Degraded, "isolated, with exceptions"}
	}

	endpoints := endpointsOf(options)
	for _, members := range endpoints.group(breakers) {
		result = worst(result, j.endpoints(endpoints, members))
	}
	for i := range breakers {
		b := &breakers[i]
		if b.State == strategies.StateClosed {
			continue
		}
		if _, _, isEndpoint := endpoints.split(b.Key); !isEndpoint {
			var alone pool
			j.add(&alone, b.Key, b.State)
			result = worst(result, alone.finding())
		}
	}
	return result
}

// endpoints judges one breaker for each endpoint, which is nil if no call has needed it yet.
func (j judge) endpoints(e endpoints, members []*strategies.BreakerStatus) finding {
	var p pool
	for i, b := range members {
		switch {
		case b != nil:
			j.add(&p, b.Key, b.State)
		case j.allIsolated:
			p.isolated++
		case isSecure(e.origins[i]) || !slices.ContainsFunc(e.origins, isSecure): // https never fails over to http
			p.closed++
		}
	}
	return p.finding()
}

func isSecure(origin string) bool { return strings.HasPrefix(origin, "https:") }
