// Package alarm wakes things at their deadlines, and costs next to nothing when
// they finish first, as nearly all calls do.
//
// An alarm that is given back keeps ticking. Its next owner's deadline is nearly
// always later, so nothing needs to be set: the alarm rings early, asks the owner
// for its deadline and sets itself again. Without an owner it falls silent.
package alarm

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/steady-http/steady/internal/clock"
)

// longestSleep bounds how long an alarm that was given back stays in memory,
// together with its pool, for the sake of a distant deadline.
const longestSleep = time.Minute

// A Pool lends alarms to values of type T. It is safe for concurrent use.
type Pool[T any] struct {
	// Ring is called at the owner's deadline, and may be called before it or just
	// after Return. It returns when to ring next, or clock.Never.
	Ring func(owner *T, now clock.Instant) clock.Instant

	idle sync.Pool
}

// An Alarm is safe for concurrent use.
type Alarm[T any] struct {
	pool     *Pool[T]
	reusable bool
	owner    atomic.Pointer[T]
	wake     atomic.Int64 // a clock.Instant; Never if the timer is not set

	mu    sync.Mutex // guards the timer, and changes to wake
	timer *time.Timer
}

// Borrow returns an alarm, which has no owner until [Alarm.Start].
func (p *Pool[T]) Borrow(now clock.Instant) *Alarm[T] {
	reusable := !now.Virtual()
	if reusable {
		if a, ok := p.idle.Get().(*Alarm[T]); ok {
			return a
		}
	}
	a := &Alarm[T]{pool: p, reusable: reusable}
	a.wake.Store(int64(clock.Never))
	return a
}

// Start makes the alarm ring for owner, no later than due.
func (a *Alarm[T]) Start(owner *T, due, now clock.Instant) {
	a.owner.Store(owner)
	a.Advance(due, now)
}

// Advance makes the alarm ring no later than due. The owner must have recorded
// its new deadline first. After Return it can only cause a needless ring.
func (a *Alarm[T]) Advance(due, now clock.Instant) {
	if int64(due) < a.wake.Load() {
		a.set(due, now)
	}
}

func (a *Alarm[T]) set(due, now clock.Instant) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.reusable {
		due = min(due, now.Add(longestSleep))
	}
	if int64(due) >= a.wake.Load() || a.owner.Load() == nil {
		return
	}
	a.wake.Store(int64(due))
	if a.timer == nil {
		a.timer = time.AfterFunc(due.Sub(now), a.ring)
	} else {
		a.timer.Reset(due.Sub(now))
	}
}

func (a *Alarm[T]) ring() {
	a.mu.Lock()
	a.wake.Store(int64(clock.Never))
	a.mu.Unlock()
	if owner := a.owner.Load(); owner != nil {
		now := clock.Now()
		a.Advance(a.pool.Ring(owner, now), now)
	}
}

// Return gives the alarm back. It is called at most once for each Borrow.
func (a *Alarm[T]) Return() {
	a.owner.Store(nil)
	if a.reusable {
		a.pool.idle.Put(a)
		return
	}
	// Virtual time may stand still, and would then keep every timer.
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer != nil {
		a.timer.Stop()
		a.wake.Store(int64(clock.Never))
	}
}
