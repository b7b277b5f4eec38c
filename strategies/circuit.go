package strategies

import (
	"sync"
	"sync/atomic"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
)

// A State is where a breaker stands.
type State string

// The states.
const (
	StateClosed   State = "closed"    // calls pass
	StateOpen     State = "open"      // calls are refused until the break ends
	StateHalfOpen State = "half_open" // a probe decides; other calls are refused
	StateIsolated State = "isolated"  // calls are refused until somebody resets it
)

// refusalsPerLease keeps a quiet host from being probed by every call.
const refusalsPerLease = 10

// A circuit is the breaker of one host: a state machine that is handed the time.
type circuit struct {
	// phase changes with every transition, so a result from before one is dropped.
	// It is nil for a circuit that has always been closed.
	phase atomic.Pointer[phase]

	last        failure
	streakStart clock.Instant
	window      window
	streak      int        // failures in a row
	mu          sync.Mutex // guards all but phase, and the fields of a phase
}

// A phase is one stay in one state.
type phase struct {
	state  State
	manual bool          // somebody chose it for this very key
	since  clock.Instant // when it last went from closed to not, or back

	nextProbe    clock.Instant // the end of the break, or of the lease
	probes       int           // since it opened, without those that decided nothing
	failedProbes int
	leases       int  // handed out in this phase
	probing      bool // the latest lease is in use
	refused      int  // during the latest lease
}

// A ticket is an admitted attempt's right to have its outcome counted.
type ticket struct {
	phase *phase
	lease int // zero if it is not a probe
}

type outcome struct {
	verdict classify.Verdict
	failure
}

// A transition whose two states are the same is none.
type transition struct{ from, to State }

func (p *phase) closed() bool { return p == nil || p.state == StateClosed }

func (c *circuit) state() State {
	if p := c.phase.Load(); p != nil {
		return p.state
	}
	return StateClosed
}

// admit lets an attempt through, as a probe if one is due, or refuses it.
func (c *circuit) admit(o *Breaker, now clock.Instant) (ticket, transition, *RefusedError) {
	if p := c.phase.Load(); p.closed() {
		return ticket{phase: p}, transition{}, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if refusal := c.refusal(o, now); refusal != nil {
		return ticket{}, transition{}, refusal
	}

	var change transition
	p := c.phase.Load()
	if p.closed() || o.off() {
		return ticket{phase: p}, change, nil
	}
	if p.state == StateOpen {
		p = &phase{state: StateHalfOpen, since: p.since, probes: p.probes, failedProbes: p.failedProbes}
		change = c.enter(p)
	}
	p.probes++
	p.leases++
	p.probing, p.refused, p.nextProbe = true, 0, now.Deadline(o.ProbeLease)
	return ticket{p, p.leases}, change, nil
}

// peek refuses an attempt as admit would, but takes no probe's place.
func (c *circuit) peek(o *Breaker, now clock.Instant) *RefusedError {
	if c.phase.Load().closed() {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.refusal(o, now)
}

func (c *circuit) refusal(o *Breaker, now clock.Instant) *RefusedError {
	p := c.phase.Load()
	option := "Breaker.BreakDuration"
	switch {
	case p.closed():
		return nil
	case p.state == StateIsolated:
		return &RefusedError{Reason: ReasonCircuitOpen, option: "isolated until Breakers.Reset"}
	case o.off(), p.state == StateOpen && now >= p.nextProbe:
		return nil
	case p.state == StateHalfOpen:
		if !p.probing || now >= p.nextProbe && p.refused >= refusalsPerLease {
			return nil
		}
		p.refused++
		option = "Breaker.ProbeLease"
	}
	wait := p.nextProbe.Sub(now)
	if wait <= 0 || p.nextProbe == clock.Never {
		wait = o.BreakDuration
	}
	return &RefusedError{Reason: ReasonCircuitOpen, RetryAfter: wait, LastStatus: c.last.status, LastErr: c.last.err, option: option}
}

// record counts the outcome of an admitted attempt.
func (c *circuit) record(o *Breaker, t ticket, result outcome, now clock.Instant) transition {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.phase.Load()
	if p != t.phase {
		return transition{}
	}
	// A breaker that is off may share the circuit with one that is on. It counts
	// nothing, but has seen for itself when the host is back.
	if o.off() {
		if result.verdict == classify.Healthy && !p.closed() {
			return c.enter(&phase{state: StateClosed, since: now})
		}
		return transition{}
	}
	if result.verdict == classify.Transient {
		c.last = result.failure
	}
	if t.lease > 0 {
		return c.recordProbe(o, t, result.verdict, now)
	}
	switch result.verdict {
	case classify.Healthy:
		c.window.add(now, o.SamplingDuration, false)
		c.streak = 0
	case classify.Transient:
		c.window.add(now, o.SamplingDuration, true)
		if c.streak++; c.streak == 1 {
			c.streakStart = now
		}
		if c.shouldOpen(o, now) {
			return c.enter(&phase{state: StateOpen, since: now, nextProbe: now.Add(o.BreakDuration)})
		}
	default:
	}
	return transition{}
}

func (c *circuit) shouldOpen(o *Breaker, now clock.Instant) bool {
	if o.ConsecutiveFailures > 0 && c.streak >= o.ConsecutiveFailures {
		return true
	}
	if !o.byRatio() {
		return false
	}
	if o.QuietFailures > 0 && c.streak >= o.QuietFailures && now.Sub(c.streakStart) >= o.SamplingDuration {
		return true
	}
	attempts, failures := c.window.totals(now)
	return attempts >= o.MinimumThroughput && float64(failures)/float64(attempts) >= o.FailureRatio
}

func (c *circuit) recordProbe(o *Breaker, t ticket, verdict classify.Verdict, now clock.Instant) transition {
	p := t.phase
	switch verdict {
	case classify.Healthy:
		return c.enter(&phase{state: StateClosed, since: now})
	case classify.Transient:
		// The jitter keeps a fleet of clients from probing in step.
		longest := min(doubled(o.BreakDuration, p.failedProbes+1), growthCap(o.BreakDuration, o.MaxBreakDuration))
		pause := between(max(o.BreakDuration, longest/2), longest)
		return c.enter(&phase{state: StateOpen, since: p.since, nextProbe: now.Add(pause), probes: p.probes, failedProbes: p.failedProbes + 1})
	}
	p.probes--
	if t.lease == p.leases {
		p.probing = false
	}
	return transition{}
}

// force is a manual transition.
func (c *circuit) force(state State, manual bool, now clock.Instant) transition {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.enter(&phase{state: state, manual: manual, since: now})
}

func (c *circuit) enter(next *phase) transition {
	change := transition{c.state(), next.state}
	c.phase.Store(next)
	if next.state == StateClosed {
		c.window, c.streak, c.last = window{}, 0, failure{}
	}
	return change
}
