package strategies

import (
	"context"
	"sync/atomic"

	"github.com/steady-http/steady/internal/alarm"
	"github.com/steady-http/steady/internal/clock"
)

// watchdog is the part of an attempt that enforces its timeouts, from the dial
// to the body's end, with one alarm.
type watchdog struct {
	alarm   *alarm.Alarm[attempt] // nil if the attempt is not watched
	total   limit
	headers limit
	idle    idleWatch

	step       atomic.Uint32 // a progress
	coversBody bool
}

// progress only moves forward, each step by compare-and-swap, so that a timeout
// and an answer that coincide have exactly one winner.
type progress = uint32

const (
	awaitingHeaders progress = iota
	judgingResponse          // the body exists, and the attempt timeout still runs
	delivered                // the caller has the body
	released
	totalExpired
	headersExpired
	idleExpired
)

func (a *attempt) start(now clock.Instant) {
	if a.alarm != nil {
		a.alarm.Start(a, min(a.total.due, a.headers.due, a.idle.open(now)), now)
	}
}

// nextTimeout returns the first timeout that can end the given step.
func (a *attempt) nextTimeout(step progress, now clock.Instant) (due clock.Instant, expired progress) {
	if a.Context.Err() != nil {
		return a.idle.due(now), idleExpired // all that is left to end is a Read that ignores the context
	}
	due, expired = clock.Never, totalExpired
	if step < delivered || a.coversBody {
		due = a.total.due
	}
	if headersDue := a.headersDue(); step < delivered && headersDue < due {
		due, expired = headersDue, headersExpired
	}
	if readDue := a.idle.due(now); readDue < due {
		due, expired = readDue, idleExpired
	}
	return due, expired
}

// check ends the attempt if a timeout has run out, and returns when to check again.
func (a *attempt) check(now clock.Instant) clock.Instant {
	for {
		step := a.step.Load()
		if step >= released {
			return clock.Never
		}
		due, expired := a.nextTimeout(step, now)
		if now < due {
			return due
		}
		if upload := a.upload(); upload != nil && step < delivered {
			upload.noteStall()
		}
		if a.step.CompareAndSwap(step, expired) {
			a.alarm.Return()
			a.cancelFor(a.timeoutError(expired))
			if step > awaitingHeaders && a.body.source != nil {
				a.body.expire(step == delivered) // unblocks a body that does not watch the context
			}
			return clock.Never
		}
	}
}

func (a *attempt) timeoutError(expired progress) *TimeoutError {
	switch expired {
	case totalExpired:
		return &TimeoutError{Reason: ReasonTotalTimeout, Key: a.host.Key, Limit: a.total.length}
	case headersExpired:
		return &TimeoutError{Reason: ReasonAttemptTimeout, Key: a.host.Key, Limit: a.headers.length}
	case idleExpired:
		return &TimeoutError{Reason: ReasonBodyIdleTimeout, Key: a.host.Key, Limit: a.idle.limit, stream: a.body.stream}
	}
	return nil
}

// timeout returns the timeout that ended the attempt, or nil.
func (a *attempt) timeout() *TimeoutError { return a.timeoutError(a.step.Load()) }

// timedOut is timeout for an error that may have beaten the alarm by a moment.
func (a *attempt) timedOut(now clock.Instant) *TimeoutError {
	a.check(now)
	return a.timeout()
}

// bodyTimeout returns the timeout that broke the body. The same ones run above
// a user's layer, and may have rung there first.
func (a *attempt) bodyTimeout() *TimeoutError {
	if timeout := a.timeout(); timeout != nil {
		return timeout
	}
	return expiry(a.Context)
}

// release frees the alarm and the context.
func (a *attempt) release() {
	if a.alarm == nil {
		return
	}
	for step := a.step.Load(); step < released; step = a.step.Load() {
		if a.step.CompareAndSwap(step, released) {
			a.alarm.Return()
			// A source that still blocks must be closed if the caller has given up.
			if upload := a.upload(); upload != nil && a.Context.Err() == nil {
				upload.stopWatching()
			}
			a.cancel(nil)
			return
		}
	}
}

// outerDeadline returns when the stacks around this one stop waiting for its
// headers, which their contexts do not show.
func outerDeadline(ctx context.Context) clock.Instant {
	outer, ok := ctx.Value(attemptKey{}).(*attempt)
	if !ok || outer.step.Load() != awaitingHeaders {
		return clock.Never
	}
	return min(outer.total.due, outer.headersDue(), outerDeadline(outer.Context))
}

// headersDue is when the attempt timeout runs out. Progress of an upload restarts it.
func (a *attempt) headersDue() clock.Instant {
	return max(a.headers.due, a.upload().since(0).Add(a.headers.length))
}
