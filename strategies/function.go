package strategies

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
)

// A function is what [Do] runs where a call would send a request.
type function struct {
	task      interface{ run(context.Context) error }
	transient func(error) bool
}

// A task keeps a function's value, whose type the layers do not know.
type task[T any] struct {
	fn    func(context.Context) (T, error)
	value T
}

func (t *task[T]) run(ctx context.Context) error {
	value, err := t.fn(ctx)
	if err == nil {
		t.value = value
	}
	return err
}

// noRequest stands in for the request. Only layers that are about HTTP look at it.
var noRequest = &http.Request{}

// Do runs a function through a stack's limiters, timeouts, retry and breaker,
// under the given key. Layers that are about HTTP are passed by. See steady.Do.
func Do[T any](ctx context.Context, s *Stack, transient func(error) bool, key string, fn func(context.Context) (T, error)) (T, error) {
	if key == "" || fn == nil {
		return *new(T), errors.New("steady: Do needs a key and a function")
	}
	r := s.newRecord(ctx)
	defer r.recycle()
	t, reused := r.work.task.(*task[T])
	if !reused {
		t = new(task[T])
		r.work.task = t
	}
	defer func() { *t, r.work.transient = task[T]{}, nil }()
	t.fn, r.work.transient = fn, transient

	r.function, r.ctx, r.now = &r.work, ctx, clock.Now()
	r.host = r.acquireKey(key)
	_, err := r.run(s.top, noRequest)
	return t.value, err
}

func (f *function) run(c *call, a *attempt) error {
	// Nothing outlives a function, so unlike a request's, its context can show the deadline.
	a.showsDeadline = true
	a.start(c.now)
	return f.task.run(a)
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
