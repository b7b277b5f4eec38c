package strategies

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/steady-http/steady/internal/clock"
)

// An attempt is one request in flight: its context, its copy of the request and
// the one timer that serves every timeout, from the dial to the body's end.
//
// It embeds a standard context, so that children need no goroutine. It reports
// no deadline of its own, because the response body outlives it.
type attempt struct {
	context.Context
	cancel context.CancelCauseFunc
	host   *host
	extras *attemptExtras // nil for most attempts

	observedBy *Stack // set if this is the attempt that the observers hear of

	resends       int32
	retrying      bool
	showsDeadline bool

	mu       sync.Mutex // guards what follows
	released bool
	timer    *time.Timer
	wake     clock.Instant // when the timer fires; Never if it is not set
	total    limit
	headers  limit
	idle     limit
	timeout  *TimeoutError
	body     watchedBody

	req http.Request
}

type attemptExtras struct {
	upload   *upload
	handover *handover
	call     *call // the record that the handover continues
}

type (
	attemptKey  struct{}
	retryingKey struct{}
)

func newAttempt(c *call) *attempt {
	a := &attempt{host: c.host, retrying: c.retrying, wake: clock.Never, total: c.total, headers: c.perAttempt, idle: noLimit}
	a.Context, a.cancel = context.WithCancelCause(c.ctx)
	return a
}

func (a *attempt) extra() *attemptExtras {
	if a.extras == nil {
		a.extras = new(attemptExtras)
	}
	return a.extras
}

func (a *attempt) upload() *upload {
	if a.extras == nil {
		return nil
	}
	return a.extras.upload
}

func (a *attempt) Value(key any) any {
	switch key := key.(type) {
	case attemptKey:
		return a
	case retryingKey:
		if a.retrying {
			return true
		}
	case *handover:
		if a.extras != nil && a.extras.handover == key {
			return a.extras.call
		}
	}
	return a.Context.Value(key)
}

// Err tells a timeout from a cancellation, which the embedded context cannot.
func (a *attempt) Err() error {
	err := a.Context.Err()
	if err != nil {
		if _, ours := context.Cause(a.Context).(*TimeoutError); ours { //nolint:errorlint // causes are not wrapped
			return context.DeadlineExceeded
		}
	}
	return err
}

// String keeps a printed context from showing the request.
func (a *attempt) String() string { return "steady attempt" }

// ResendCount returns how many requests the call had sent, redirects included,
// before the attempt that ctx belongs to. It is for the base and for [Prepare].
func ResendCount(ctx context.Context) int {
	if a, ok := ctx.Value(attemptKey{}).(*attempt); ok {
		return int(a.resends)
	}
	return 0
}

// watch sets the timer if it would fire too late. One that fires too early sets
// itself again, so moving a deadline back costs nothing. The lock is held.
func (a *attempt) watch(now clock.Instant) {
	due := min(a.total.due, a.headers.due, a.idle.due)
	if due >= a.wake || a.released {
		return
	}
	a.wake = due
	if a.timer == nil {
		a.timer = time.AfterFunc(due.Sub(now), a.ring)
	} else {
		a.timer.Reset(due.Sub(now))
	}
}

func (a *attempt) ring() {
	now := clock.Now()
	a.mu.Lock()
	a.wake = clock.Never
	expired := a.expire(now)
	if !expired {
		a.watch(now)
	}
	answered := a.body.source != nil
	a.mu.Unlock()
	if expired && answered {
		a.body.closeSource() // unblocks a body that does not watch the context
	}
}

// expire ends the attempt if a timeout has run out, and reports whether this
// call did so. The lock is held.
func (a *attempt) expire(now clock.Instant) bool {
	reason, first := ReasonTotalTimeout, a.total
	if a.headers.due < first.due {
		reason, first = ReasonAttemptTimeout, a.headers
	}
	if a.idle.due < first.due {
		reason, first = ReasonBodyIdleTimeout, a.idle
	}
	if now < first.due || a.released || a.Context.Err() != nil {
		return false
	}
	if upload := a.upload(); upload != nil {
		upload.noteStall()
	}
	a.timeout = &TimeoutError{Reason: reason, Key: a.host.Key, Limit: first.length, stream: a.body.stream}
	a.released = true
	a.cancel(a.timeout)
	return true
}

// timedOut returns the timeout behind an error, even if its timer is a moment late.
func (a *attempt) timedOut(now clock.Instant) *TimeoutError {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.expire(now)
	return a.timeout
}

// progress restarts the attempt timeout.
func (a *attempt) progress(now clock.Instant) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.headers.due != clock.Never {
		a.headers.due = now.Add(a.headers.length)
	}
}

// answered ends the timeouts that stop at the headers, unless one came first.
func (a *attempt) answered(coversBody bool) *TimeoutError {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.headers = noLimit
	if !coversBody {
		a.total = noLimit
	}
	a.body.delivered = true
	return a.timeout
}

// release frees the timer and the context.
func (a *attempt) release() {
	a.mu.Lock()
	a.released = true
	timer := a.timer
	a.timer = nil
	a.mu.Unlock()
	if timer != nil {
		timer.Stop()
	}
	if upload := a.upload(); upload != nil {
		upload.stopWatching()
	}
	a.cancel(nil)
}

// start sets the timer.
func (a *attempt) start(now clock.Instant) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.watch(now)
}
