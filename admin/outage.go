package admin

import (
	"time"

	"github.com/steady-http/steady/strategies"
)

// An outage is what checks have learnt of a breaker that is open or half-open.
//
// One look at a breaker is not enough. A probe that its caller cancels is taken
// off the count, and leaves the breaker half-open with no sign of when that was.
type outage struct {
	checked time.Time
	state   strategies.State
	probes  int

	pastFirstProbe bool
	idleSince      time.Time // since when it waits for a call; in the future during a break
	probing        bool
}

// outages are those of one client, by key.
type outages map[string]outage

// update returns the outages among breakers, with what was known of each before.
func (known outages) update(breakers []strategies.BreakerStatus, now time.Time) outages {
	var current outages
	for i := range breakers {
		b := &breakers[i]
		if rank(b) != rankTripped {
			continue
		}
		if current == nil {
			current = make(outages, len(known))
		}
		current[b.Key] = known[b.Key].update(b, now)
	}
	return current
}

func (o outage) update(b *strategies.BreakerStatus, now time.Time) outage {
	if b.Since.After(o.checked) {
		o = outage{} // it has closed in between, so this is another
	}
	probing := b.State == strategies.StateHalfOpen && b.InFlight > 0
	switch {
	case b.State == strategies.StateOpen:
		o.idleSince = b.NextProbe
	case probing, o.probing, b.State != o.state, b.Probes != o.probes:
		o.idleSince = now
	}
	o.pastFirstProbe = o.pastFirstProbe || b.Probes > 1 || b.Probes == 1 && !probing
	o.checked, o.state, o.probes, o.probing = now, b.State, b.Probes, probing
	return o
}
