package strategies

import (
	"io"
	"net/http"
	"time"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
	"github.com/steady-http/steady/internal/peek"
)

// Retry repeats an attempt that failed for a transient reason.
//
// It decides first and discards second. If the attempts, the budget, the breaker
// or the time rule out a retry, the caller gets the last response, unread, with
// a nil error. Beneath another transport that retries, it does not.
type Retry struct {
	MaxRetries int // attempts after the first

	Delay    time.Duration // the wait before the first retry
	MaxDelay time.Duration // caps the growth of the wait, never Delay itself; zero is no cap
	Backoff  Backoff       // how the wait grows
	// Jitter moves each wait at random by up to this fraction either way, so that
	// callers do not come back in step. It also lets a wait shrink to fit a
	// deadline, once the host's latency is known. With zero, waits are exact.
	Jitter float64
	// DelayFunc, if set, gives the wait before a retry, counted from 1, in place of
	// Delay, MaxDelay and Backoff. Jitter and Retry-After still apply.
	DelayFunc func(retry int) time.Duration

	// MaxRetryAfter is the longest Retry-After to wait for; a longer one ends the
	// retries. Zero leaves that to the timeouts.
	MaxRetryAfter time.Duration

	Budget Budget

	// Writes says which requests with an unsafe method may be repeated.
	Writes Writes
	// GenerateIdempotencyKey gives each POST and PATCH without an Idempotency-Key
	// one of its own, the same on every attempt. It acts from WritesIdempotent up.
	GenerateIdempotencyKey bool
}

// Wrap implements [Layer].
func (o Retry) Wrap(next http.RoundTripper) http.RoundTripper { return alone(o, next) }

func (o Retry) validate(v *validator) {
	v.count("Retry.MaxRetries", o.MaxRetries)
	v.duration("Retry.Delay", o.Delay)
	v.duration("Retry.MaxDelay", o.MaxDelay)
	backoffNames.validate(v, "Retry.Backoff", o.Backoff)
	v.fraction("Retry.Jitter", o.Jitter)
	v.duration("Retry.MaxRetryAfter", o.MaxRetryAfter)
	v.fraction("Retry.Budget.Ratio", o.Budget.Ratio)
	v.count("Retry.Budget.Reserve", o.Budget.Reserve)
	writesNames.validate(v, "Retry.Writes", o.Writes)
}

func (o Retry) attach(s *Stack, next stage) stage {
	s.retry = o
	return &retryStage{Retry: o, breaker: s.breaker, failover: s.failover, next: next}
}

type retryStage struct {
	Retry
	breaker  *breakerStage
	failover *failoverStage
	next     stage
}

func (s *retryStage) send(c *call, req *http.Request) (*http.Response, error) {
	maxRetries := override(c.options.MaxRetries, s.MaxRetries)
	c.retrying = maxRetries > 0
	var gate gate
	if !classify.SafeMethod(req.Method) {
		gate, req = s.admitWrite(c, req)
		c.needsProof = c.retrying && gate.needsProof()
	}

	resp, err := s.next.send(c, req)
	for retry := 1; ; retry++ {
		gate.review(c, resp)
		if c.verdict != classify.Transient {
			if c.verdict == classify.Healthy {
				c.host.Value.budget.earn(s.Budget)
			}
			return resp, err
		}
		plan, ok := s.decide(c, req, resp, gate, retry, maxRetries)
		if !ok {
			return resp, err
		}
		var goOn bool
		if resp, goOn, err = s.again(c, req, plan, resp, err); !goOn {
			return resp, err
		}
	}
}

type retryPlan struct {
	retry int
	wait  time.Duration
	paid  bool // from the budget
	last  bool
}

// decide settles whether a transient failure is retried, and tells the observers.
func (s *retryStage) decide(c *call, req *http.Request, last *http.Response, gate gate, retry, maxRetries int) (retryPlan, bool) {
	plan, withheld := s.plan(c, req, gate, retry, maxRetries)
	if withheld != "" {
		c.emit(Event{Kind: EventRetryWithheld, Attempt: retry, Status: statusOf(last), Reason: withheld})
	} else {
		c.emit(Event{Kind: EventRetry, Attempt: retry, Status: statusOf(last), Reason: c.reason, Duration: plan.wait})
	}
	return plan, withheld == ""
}

// plan returns the terms of a retry, or why there will be none.
func (s *retryStage) plan(c *call, req *http.Request, gate gate, retry, maxRetries int) (plan retryPlan, withheld Reason) {
	if withheld = gate.check(c, req); withheld != "" {
		return plan, withheld
	}
	if retry > maxRetries {
		return plan, ReasonMaxRetries
	}
	if c.ctx.Value(retryingKey{}) != nil {
		return plan, ReasonNested
	}
	if withheld = c.abandoned(); withheld != "" {
		return plan, withheld
	}
	plan.retry, plan.last = retry, retry == maxRetries
	plan.wait, withheld = s.wait(c, retry)
	usable, untried := s.failover.prospects(c, req, s.breaker)
	if !usable && (c.tripped || !s.breaker.outlastedBy(c, plan.wait)) {
		return plan, ReasonCircuitOpen
	}
	if withheld != "" {
		return plan, withheld
	}
	// The budget guards a host against repeats, and a first visit to an endpoint is none.
	if plan.paid = !untried; plan.paid && !c.host.Value.budget.spend(s.Budget) {
		return plan, ReasonBudget
	}
	return plan, ""
}

// again waits and makes the next attempt. If that is not sent after all, the
// outcome of the last one stands. It reports whether another retry may follow.
func (s *retryStage) again(c *call, req *http.Request, plan retryPlan, last *http.Response, lastErr error) (_ *http.Response, goOn bool, err error) {
	lastResult, wake := c.result, c.now.Add(plan.wait)
	c.previous, c.sent = failure{statusOf(last), lastErr}, false
	if last != nil && !shelve(last, min(max(plan.wait, minDrainTime), maxDrainTime, c.timeLeft()/2)) {
		last = nil
	}
	if err = c.sleepUntil(wake); err == nil {
		err = c.replayBody(req)
	} else if c.report != nil {
		c.report.cutShort(max(0, wake.Sub(c.now)))
	}
	if err == nil {
		var resp *http.Response
		// A refusal from beneath a user's layer, or from a nested transport, looks sent.
		if resp, err = s.next.send(c, req); resp != nil || c.sent && !c.reason.refusal() {
			c.retried.Store(true)
			if statusOf(resp) == http.StatusTooManyRequests {
				c.host.Value.budget.fine(s.Budget)
			}
			return resp, true, err
		}
	}

	if plan.paid {
		c.host.Value.budget.refund()
	}
	reason := c.reason
	stands := (reason.refusal() || reason == ReasonRequest) && (last != nil || lastErr != nil)
	if stands {
		c.result, err = lastResult, lastErr
	} else {
		last = nil
	}
	if goOn = stands && reason == ReasonCircuitOpen && !plan.last; !goOn {
		c.emit(Event{Kind: EventRetryWithheld, Attempt: plan.retry, Status: c.previous.status, Reason: reason})
	}
	return last, goOn, err
}

// The bounds on draining a response, which saves its connection. The time runs
// alongside the wait before the retry.
const (
	maxDrainBytes = 64 << 10
	minDrainTime  = 20 * time.Millisecond
	maxDrainTime  = time.Second
)

// shelve drains and closes a response's body, and reports whether all of it is
// now in memory, so that the response can still be returned.
func shelve(resp *http.Response, patience time.Duration) bool {
	body := resp.Body
	if bodyless(resp) {
		return true
	}
	resp.Body = io.NopCloser(body) // it is closed once, here or by the timer
	whole := false
	if !upgraded(resp) {
		// In a bubble, a timer of zero can crash the race detector.
		timer := time.AfterFunc(max(patience, time.Nanosecond), func() { body.Close() })
		whole, _ = peek.Whole(resp, maxDrainBytes) // an error only means that it is not whole
		if !timer.Stop() {
			return false
		}
	}
	body.Close()
	return whole
}

// replayBody readies the request body for another attempt.
func (c *call) replayBody(req *http.Request) (err error) {
	c.dropBody()
	if last := c.lastUpload; last != nil {
		// net/http may still be reading what GetBody is about to rewind.
		last.Close()
		if _, err := c.await(last.sourceClosed, clock.Never); err != nil {
			return err
		}
	}
	if !hasBody(req) {
		c.body = req.Body
		return nil
	}
	if c.body, err = req.GetBody(); err != nil {
		c.body = nil
		c.result = result{verdict: classify.Ignored, health: classify.Ignored, reason: ReasonRequest}
	}
	c.now = clock.Now()
	return err
}
