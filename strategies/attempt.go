package strategies

import (
	"context"
	"net/http"
	"sync/atomic"

	"github.com/steady-http/steady/internal/clock"
)

// An attempt is one request in flight: its context, its copy of the request and
// its response body, in one allocation.
//
// It embeds a standard context, so that children need no goroutine. It reports
// no deadline of its own, because the response body outlives it.
type attempt struct {
	timeoutAware
	cancel     context.CancelCauseFunc
	host       *host
	extras     *attemptExtras // nil for most attempts
	observedBy *Stack         // set if this is the attempt that the observers hear of

	resends       int32
	retrying      bool
	showsDeadline bool

	watchdog
	body watchedBody
	req  http.Request
}

type attemptExtras struct {
	upload atomic.Pointer[upload]
	// preparing is set while Prepare runs, whose own calls nobody above repeats.
	preparing atomic.Bool
	handover  *handover
	call      *call // the record that the handover continues
}

type (
	attemptKey  struct{}
	retryingKey struct{}
)

func newAttempt(c *call, req *http.Request, to *handover, resends int32) *attempt {
	a := new(attempt)
	a.host, a.retrying, a.resends = c.host, c.repeats(), resends
	a.total, a.headers, a.idle.limit = c.total, c.perAttempt, c.idle.Body
	a.Context = c.ctx
	if c.needsWatchdog(req) {
		a.alarm = c.stack.alarms.Borrow(c.now)
		a.Context, a.cancel = context.WithCancelCause(c.ctx)
	}
	if to == nil {
		a.observedBy = c.stack
		return a
	}
	a.extras = &attemptExtras{handover: to, call: new(call)}
	c.branch(a.extras.call)
	a.extras.call.prepare = nil // it runs here
	return a
}

// needsWatchdog reports whether an attempt has anything to time or to read.
// If not, the caller's own context will do.
func (c *call) needsWatchdog(req *http.Request) bool {
	return c.ownDeadline() != clock.Never || c.idle != (IdleTimeout{}) || c.buffer > 0 || needsWatching(c.body, req.ContentLength)
}

// repeats reports whether a Retry above may repeat the attempt. A function that
// runs once leaves the retrying to the transports that it uses.
func (c *call) repeats() bool {
	return c.retrying && (c.function == nil || c.function.transient != nil)
}

func (a *attempt) extra() *attemptExtras {
	if a.extras == nil {
		a.extras = new(attemptExtras)
	}
	return a.extras
}

func (a *attempt) upload() *upload {
	if a == nil || a.extras == nil {
		return nil
	}
	return a.extras.upload.Load()
}

func (a *attempt) Value(key any) any {
	switch key := key.(type) {
	case attemptKey:
		return a
	case retryingKey:
		if a.retrying && (a.extras == nil || !a.extras.preparing.Load()) {
			return true
		}
	case *handover:
		if a.extras != nil && a.extras.handover == key {
			return a.extras.call
		}
	}
	return a.Context.Value(key)
}

// attemptName keeps a printed context from showing the request.
const attemptName = "steady attempt"

func (a *attempt) String() string { return attemptName }

// ResendCount returns how many requests the call had sent, redirects included,
// before the attempt that ctx belongs to. It is for the base and for [Prepare].
func ResendCount(ctx context.Context) int {
	if a, ok := ctx.Value(attemptKey{}).(*attempt); ok {
		return int(a.resends)
	}
	return 0
}
