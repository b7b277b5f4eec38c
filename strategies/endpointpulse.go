package strategies

import (
	"cmp"
	"sync"
	"time"

	"github.com/steady-http/steady/internal/clock"
)

// A pulse notices that an endpoint has stopped giving good answers. A breaker
// needs seconds to, and learns of a hang only from timeouts; by then a busy
// client has every permit tied up in calls that another endpoint could serve.
type pulse struct {
	mu       sync.Mutex
	missed   int           // attempts since the last good answer
	patience time.Duration // clearly longer than an answer takes; zero until there is one
	due      clock.Instant // of that answer, and then of each trial
}

const (
	pulseMisses = 32
	// pulseTrialGap is the pace of the calls that still go to a suspect endpoint,
	// to clear it or to open its breaker.
	pulseTrialGap = 250 * time.Millisecond
)

// admit reports whether an attempt should go to the endpoint if another could take it.
func (p *pulse) admit(now clock.Instant) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.missed == 0 {
		p.due = now.Add(cmp.Or(p.patience, pulseTrialGap))
	}
	if p.missed < pulseMisses || now < p.due {
		p.missed = min(p.missed+1, pulseMisses)
		return true
	}
	if now < p.due.Add(pulseTrialGap) {
		return false
	}
	p.due = now
	return true
}

func (p *pulse) answered(usual *latency) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.missed, p.patience = 0, usual.fairChance()
}
