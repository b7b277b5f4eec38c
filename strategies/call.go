package strategies

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
)

// A call is the record through which the layers cooperate. On the way in they
// note their terms, which the sender enforces with one context and one timer.
// On the way out they read the result, which is judged once.
//
// A call belongs to one goroutine. A layer that branches copies it.
type call struct {
	stack *Stack
	*journal

	ctx    context.Context
	cancel <-chan struct{} // Request.Cancel, which http.Client.Timeout still uses
	host   *host
	// now is read again after anything that can take time, not by every layer.
	now clock.Instant
	// body is the request body for the next attempt, until the sender takes it.
	body       io.ReadCloser
	lastUpload *upload
	// pending is the response on its way up, which end closes if a panic stops it.
	pending *http.Response

	terms
	result
}

// terms are what the layers above ask of an attempt.
type terms struct {
	total      limit
	coversBody bool
	perAttempt limit
	idle       IdleTimeout

	buffer            int64
	prepare           Prepare
	breakerClassifier classify.Classifier
	retrying          bool // a Retry above repeats the attempt, so none beneath should
	needsProof        bool // a Retry above asks whether a write was left unsent
	previous          failure
}

// A limit is a timeout that has started to run.
type limit struct {
	length time.Duration
	due    clock.Instant
}

var noLimit = limit{due: clock.Never}

// A failure is a real answer or error, kept for errors of ours that follow it.
type failure struct {
	status int
	err    error
}

// A result is what the layers beneath made of an outcome.
type result struct {
	verdict classify.Verdict // for retry, hedge and fallback
	health  classify.Verdict // for the breaker
	reason  Reason           // why the outcome is not healthy

	retryAfter    time.Duration
	hasRetryAfter bool
	patience      time.Duration // how long the attempt was allowed to take
	tripped       bool          // this failure opened the breaker
	waited        bool          // for a rate limit

	sent   bool // an attempt was handed to the base
	unsent bool // and provably never left this process
	resent bool // or net/http sent it more than once
}

// begin takes charge of a request; end must follow.
func (c *call) begin(req *http.Request) {
	c.ctx, c.body = req.Context(), req.Body
	c.cancel = req.Cancel //nolint:staticcheck // see the field
	c.now = clock.Now()
	c.host = c.acquireHost(req)
}

func (c *call) end() {
	closeResponse(c.pending)
	c.dropBody()
	if c.host != nil {
		c.host.Release()
	}
}

func (c *call) dropBody() {
	closeBody(c.body)
	c.body = nil
}

// branch makes other a copy of the call, for another goroutine.
func (c *call) branch(other *call) {
	c.branches.Add(1)
	*other = *c
	other.body, other.pending = nil, nil
}

// ownDeadline is when the first of the timeouts above runs out.
func (c *call) ownDeadline() clock.Instant { return min(c.total.due, c.perAttempt.due) }

func (c *call) callerDeadline() clock.Instant {
	if deadline, ok := c.ctx.Deadline(); ok {
		return clock.Now().Add(time.Until(deadline))
	}
	return clock.Never
}

// timeLeft is how long the call could wait and still make an attempt of the
// usual length. It is positive if there is any time at all.
func (c *call) timeLeft() time.Duration {
	deadline := min(c.ownDeadline(), c.callerDeadline(), outerDeadline(c.ctx))
	if deadline == clock.Never {
		return forever
	}
	return deadline.Sub(c.now) - c.host.Value.latency.usual()
}

const forever = time.Duration(clock.Never)

// abandoned says whether and how the caller has given up. It does not go by the
// error that came back, and allows for a deadline whose timer has yet to fire.
func (c *call) abandoned() Reason {
	err := contextErr(c.ctx)
	if deadline, ok := c.ctx.Deadline(); ok && time.Until(deadline) <= 0 || errors.Is(err, context.DeadlineExceeded) {
		return ReasonDeadline
	}
	if err != nil || closed(c.cancel) {
		return ReasonCanceled
	}
	return ""
}

func closed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}

// interrupted returns the error that ends the call, if it may not go on.
func (c *call) interrupted() error {
	if c.now >= c.ownDeadline() {
		return c.timedOut()
	}
	if c.ctx.Err() == nil && (c.cancel == nil || !closed(c.cancel)) {
		return nil
	}
	c.result = result{verdict: classify.Ignored, health: classify.Ignored, reason: c.abandoned()}
	if err := context.Cause(c.ctx); err != nil {
		return err
	}
	if c.reason == ReasonDeadline {
		return context.DeadlineExceeded
	}
	return context.Canceled
}

// timedOut ends a call whose time ran out between attempts.
func (c *call) timedOut() error {
	err := &TimeoutError{Reason: ReasonTotalTimeout, Key: c.host.Key, Limit: c.total.length, LastStatus: c.previous.status, LastErr: c.previous.err}
	if c.now < c.total.due {
		err.Reason, err.Limit = ReasonAttemptTimeout, c.perAttempt.length
	}
	c.result = result{verdict: classify.Transient, health: classify.Ignored, reason: err.Reason}
	c.emit(Event{Kind: EventTimeout, Reason: err.Reason, Duration: err.Limit})
	return err
}

// await blocks until ready yields, the given instant comes, or the call is
// interrupted. It reports whether ready yielded, even if there is an error too.
func (c *call) await(ready <-chan struct{}, until clock.Instant) (yielded bool, err error) {
	var timeUp <-chan time.Time
	if due := min(until, c.ownDeadline()); due != clock.Never {
		wait := due.Sub(clock.Now())
		if wait <= 0 {
			c.now = clock.Now()
			return false, c.interrupted()
		}
		timer := time.NewTimer(wait)
		defer timer.Stop()
		timeUp = timer.C
	}
	select {
	case <-ready:
		yielded = true
	case <-timeUp:
	case <-c.ctx.Done():
	case <-c.cancel:
	}
	c.now = clock.Now()
	return yielded, c.interrupted()
}

func (c *call) sleepUntil(until clock.Instant) error {
	_, err := c.await(nil, until)
	return err
}

// refuse ends the call without sending it.
func (c *call) refuse(err *RefusedError) error {
	if err.Key == "" {
		err.Key = c.host.Key
	}
	if err.LastStatus == 0 && err.LastErr == nil {
		err.LastStatus, err.LastErr = c.previous.status, c.previous.err
	}
	c.result = result{verdict: classify.Ignored, health: classify.Ignored, reason: err.Reason}
	c.emit(Event{Kind: EventRefusal, Key: err.Key, Reason: err.Reason, Duration: err.RetryAfter})
	return err
}

func statusOf(resp *http.Response) int {
	if resp == nil {
		return 0
	}
	return resp.StatusCode
}
