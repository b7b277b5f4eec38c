package strategies

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
)

// A function is what [Stack.Do] runs where a call would send a request.
type function struct {
	do        func(context.Context) error
	transient func(error) bool
}

// noRequest stands in for the request. Only layers that are about HTTP look at it.
var noRequest = &http.Request{}

// Do runs a function through the stack's limiters, timeouts, retry and breaker,
// under the given key. Layers that are about HTTP are passed by. See steady.Do.
func (s *Stack) Do(ctx context.Context, transient func(error) bool, key string, do func(context.Context) error) error {
	if key == "" || do == nil {
		return errors.New("steady: Do needs a key and a function")
	}
	r := s.newRecord(ctx)
	defer r.recycle()
	r.work = function{do, transient}
	r.function, r.ctx, r.now = &r.work, ctx, clock.Now()
	var buf [keyBuffer]byte
	r.host = r.acquire(s.hosts, append(buf[:0], key...))
	_, err := r.run(s.top, noRequest)
	return err
}

func (f *function) run(c *call, a *attempt) error {
	// Nothing outlives a function, so unlike a request's, its context can show the deadline.
	a.showsDeadline = true
	// A function that runs once leaves the retrying to the transports that it uses.
	a.retrying = a.retrying && f.transient != nil
	a.start(c.now)
	return f.do(a)
}

func (a *attempt) Deadline() (time.Time, bool) {
	deadline, ok := a.Context.Deadline()
	if !a.showsDeadline {
		return deadline, ok
	}
	if due := min(a.total.due, a.headers.due); due != clock.Never {
		if own := due.Time(); !ok || own.Before(deadline) {
			return own, true
		}
	}
	return deadline, ok
}

func (f *function) classify(err error, reason Reason) classify.Verdict {
	timedOut := reason == ReasonAttemptTimeout || reason == ReasonTotalTimeout || reason == ReasonDeadline
	if timedOut || f.transient == nil || f.transient(err) {
		return classify.Transient
	}
	return classify.Healthy // the dependency answered, as with a 404
}
