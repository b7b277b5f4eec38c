package strategies

import (
	"net/http"
	"time"

	"github.com/steady-http/steady/classify"
)

// Breaker stops calling a host that keeps failing. While it is open, calls fail
// at once with [ErrCircuitOpen]. After the break the next call is a probe, whose
// success closes it. Nothing runs in the background.
//
// With neither a ratio nor a consecutive count it is off, though a host can still be isolated.
type Breaker struct {
	// It opens when at least FailureRatio of the attempts in the last
	// SamplingDuration failed, and there were at least MinimumThroughput of them.
	// A zero ratio or duration turns this rule off.
	FailureRatio      float64
	MinimumThroughput int
	SamplingDuration  time.Duration
	// QuietFailures goes with the ratio rule, for a host with too little traffic for
	// it: this many failures in a row, spanning SamplingDuration, open it. Zero is off.
	QuietFailures int
	// ConsecutiveFailures opens it after this many in a row. Zero is off.
	ConsecutiveFailures int

	// BreakDuration is the first break, exactly. After each failed probe the break
	// doubles, with jitter, up to MaxBreakDuration; zero there is no cap.
	BreakDuration    time.Duration
	MaxBreakDuration time.Duration
	// ProbeLease is how long a probe may stay unanswered before one more is let
	// through, once 10 calls have been refused. Zero waits for its end.
	ProbeLease time.Duration

	// SlowCall counts a success that took longer than this as a failure. Zero is off.
	SlowCall time.Duration
	// Classifier, if set, judges attempts for the breaker in place of the transport's.
	Classifier classify.Classifier
}

// Wrap implements [Layer].
func (o Breaker) Wrap(next http.RoundTripper) http.RoundTripper { return alone(o, next) }

func (o Breaker) validate(v *validator) {
	v.fraction("Breaker.FailureRatio", o.FailureRatio)
	v.count("Breaker.MinimumThroughput", o.MinimumThroughput)
	v.duration("Breaker.SamplingDuration", o.SamplingDuration)
	v.count("Breaker.QuietFailures", o.QuietFailures)
	v.count("Breaker.ConsecutiveFailures", o.ConsecutiveFailures)
	v.duration("Breaker.BreakDuration", o.BreakDuration)
	v.duration("Breaker.MaxBreakDuration", o.MaxBreakDuration)
	v.duration("Breaker.ProbeLease", o.ProbeLease)
	v.duration("Breaker.SlowCall", o.SlowCall)
}

func (o Breaker) attach(s *Stack, next stage) stage {
	s.breaker = &breakerStage{Breaker: o, breakers: s.Breakers(), next: next}
	return s.breaker
}

func (o *Breaker) byRatio() bool { return o.FailureRatio > 0 && o.SamplingDuration > 0 }
func (o *Breaker) off() bool     { return !o.byRatio() && o.ConsecutiveFailures == 0 }

type breakerStage struct {
	Breaker
	breakers *Breakers
	next     stage
}

func (s *breakerStage) send(c *call, req *http.Request) (*http.Response, error) {
	if s.off() && !s.breakers.disturbed.Load() {
		return s.next.send(c, req)
	}
	h := s.acquire(c)
	defer s.release(c, h)
	circuit := &h.Value.circuit

	ticket, change, refusal := circuit.admit(&s.Breaker, c.now)
	if refusal != nil {
		return nil, c.refuse(refusal)
	}
	// If a panic passes through, the attempt decides nothing.
	outcome := outcome{verdict: classify.Ignored}
	defer func() { s.announce(c, circuit.record(&s.Breaker, ticket, outcome, c.now)) }()
	s.announce(c, change)

	start := c.now
	c.breakerClassifier = s.Classifier
	resp, err := s.next.send(c, req)
	outcome.verdict, outcome.failure = c.health, failure{statusOf(resp), err}
	if s.SlowCall > 0 && c.health == classify.Healthy && c.now.Sub(c.lastUpload.since(start)) > s.SlowCall {
		outcome.verdict = classify.Transient
	}
	return resp, err
}

// acquire returns the entry that holds the call's breaker, which is the call's
// own unless the breakers are another transport's.
func (s *breakerStage) acquire(c *call) *host {
	if s.breakers == c.stack.hosts {
		return c.host
	}
	var buf [keyBuffer]byte
	return c.acquire(s.breakers, append(buf[:0], c.host.Key...))
}

func (s *breakerStage) release(c *call, h *host) {
	if s.breakers != c.stack.hosts {
		h.Release()
	}
}

func (s *breakerStage) announce(c *call, change transition) {
	if change.from != change.to {
		s.breakers.disturbed.Store(true)
		c.tripped = change.to == StateOpen
		c.emit(Event{Kind: EventTransition, From: change.from, To: change.to})
	}
}

// refusal lets a layer above learn that the breaker would refuse the call, before
// it makes the call wait. A nil stage refuses nothing.
func (s *breakerStage) refusal(c *call) *RefusedError {
	if s == nil || !s.breakers.disturbed.Load() {
		return nil
	}
	h := s.acquire(c)
	defer s.release(c, h)
	return h.Value.circuit.peek(&s.Breaker, c.now)
}

// state returns where the call's host stands.
func (s *breakerStage) state(c *call) State {
	if s == nil || !s.breakers.disturbed.Load() {
		return StateClosed
	}
	h := s.acquire(c)
	defer s.release(c, h)
	return h.Value.circuit.state()
}

// outlastedBy reports whether a wait outlasts any break, so that a breaker
// which is not closed now says nothing of a retry that comes after it.
func (s *breakerStage) outlastedBy(c *call, wait time.Duration) bool {
	return wait >= growthCap(s.BreakDuration, s.MaxBreakDuration) && s.state(c) != StateIsolated
}
