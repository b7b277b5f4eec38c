package strategies

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
)

// A backlog notices a host that has fallen behind and answers from a queue.
//
// Such a host keeps succeeding, ever more slowly, so the breaker hears nothing
// until the first timeout. By then the host holds far more work than it can
// finish, and stays busy with it long after its callers have left.
//
// The sign of a queue is that latency climbs step by step together with the
// calls in flight, and that no answer jumps the line. A host that has merely
// become slow climbs one step, and one whose latency varies keeps jumping the
// line. Once the sign is clear, the latest answer shows how long each call in
// the queue takes, and so how many can be answered in time.
type backlog struct {
	climbing   atomic.Bool
	answerable atomic.Int32 // zero until the sign is clear

	mu       sync.Mutex
	steps    int32
	inFlight int32 // at the highest step
	took     time.Duration
}

const (
	backlogNoise    = 100 * time.Millisecond // quicker answers prove nothing
	backlogStep     = 1.15                   // how much both must grow to make a step
	backlogSteps    = 8                      // so latency has tripled at least
	backlogOvertake = 0.6                    // an answer this much quicker did not wait in line
	backlogMargin   = 0.8                    // of the timeout, for an estimate's error
)

func (b *backlog) limit() int { return unlimitedIfZero(int(b.answerable.Load())) }

func (b *backlog) forget() {
	if b.climbing.Load() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.reset()
	}
}

func (b *backlog) reset() {
	b.climbing.Store(false)
	b.answerable.Store(0)
	b.steps, b.took, b.inFlight = 0, 0, 0
}

// observe takes a finished call, which began at start as one of inFlight.
func (b *backlog) observe(c *call, start clock.Instant, inFlight int) {
	if c.verdict != classify.Healthy {
		return
	}
	// A call that was retried or held back by us does not time the host's queue.
	took := c.now.Sub(start)
	if took < backlogNoise {
		b.forget()
		return
	}
	if c.attempts.Load() != 1 || c.waited {
		return
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	if float64(took) < backlogOvertake*float64(b.took) {
		b.reset()
	}
	if float64(took) >= backlogStep*float64(b.took) && float64(inFlight) >= backlogStep*float64(b.inFlight) {
		b.steps, b.took, b.inFlight = b.steps+1, took, int32(inFlight)
		b.climbing.Store(true)
	}
	if b.steps > backlogSteps {
		answerable := float64(inFlight) * backlogMargin * float64(c.patience) / float64(took)
		b.answerable.Store(int32(max(1, min(answerable, math.MaxInt32))))
	}
}
