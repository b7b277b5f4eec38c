package strategies

import (
	"net/http"
	"time"
)

// TotalTimeout bounds everything beneath it up to the response headers: uploads,
// attempts, waits, and the later hops of a redirect.
type TotalTimeout struct {
	Duration   time.Duration // zero is no limit
	CoversBody bool          // bound the reading of the response body too
}

// Wrap implements [Layer].
func (t TotalTimeout) Wrap(next http.RoundTripper) http.RoundTripper { return alone(t, next) }

func (t TotalTimeout) validate(v *validator)             { v.duration("TotalTimeout", t.Duration) }
func (t TotalTimeout) attach(_ *Stack, next stage) stage { return &totalTimeoutStage{t, next} }

type totalTimeoutStage struct {
	TotalTimeout
	next stage
}

func (s *totalTimeoutStage) send(c *call, req *http.Request) (*http.Response, error) {
	length := override(c.options.TotalTimeout, s.Duration)
	due := c.now.Deadline(length)
	if length > 0 && c.earlier.deadline != 0 && c.attempts.Load() == 0 {
		due = min(due, c.earlier.deadline)
	}
	outer, outerCoversBody := c.total, c.coversBody
	if due < outer.due {
		c.total, c.coversBody = limit{length, due}, s.CoversBody
	}
	resp, err := s.next.send(c, req)
	c.total, c.coversBody = outer, outerCoversBody
	if length > 0 && (s.CoversBody || redirects(resp)) {
		c.leave(func(h *hop) { h.deadline, h.coversBody = due, s.CoversBody })
	}
	return resp, err
}

// AttemptTimeout bounds the wait for the response headers. Progress of a large
// or streamed upload restarts it. Beneath [Retry] it bounds each attempt.
type AttemptTimeout struct {
	Duration time.Duration // zero is no limit
}

// Wrap implements [Layer].
func (t AttemptTimeout) Wrap(next http.RoundTripper) http.RoundTripper { return alone(t, next) }

func (t AttemptTimeout) validate(v *validator)             { v.duration("AttemptTimeout", t.Duration) }
func (t AttemptTimeout) attach(_ *Stack, next stage) stage { return &attemptTimeoutStage{t, next} }

type attemptTimeoutStage struct {
	AttemptTimeout
	next stage
}

func (s *attemptTimeoutStage) send(c *call, req *http.Request) (*http.Response, error) {
	length := override(c.options.AttemptTimeout, s.Duration)
	outer := c.perAttempt
	if due := c.now.Deadline(length); due < outer.due {
		c.perAttempt = limit{length, due}
	}
	resp, err := s.next.send(c, req)
	c.perAttempt = outer
	return resp, err
}

// IdleTimeout bounds how long one Read of a response body may block. Time that
// the caller spends between reads does not count. An upgraded connection has no limit.
type IdleTimeout struct {
	Body   time.Duration // zero is no limit
	Stream time.Duration // in place of Body for event, gRPC and Connect streams, and tunnels
}

// Wrap implements [Layer].
func (t IdleTimeout) Wrap(next http.RoundTripper) http.RoundTripper { return alone(t, next) }

func (t IdleTimeout) validate(v *validator) {
	v.duration("BodyIdleTimeout", t.Body)
	v.duration("StreamIdleTimeout", t.Stream)
}

func (t IdleTimeout) attach(_ *Stack, next stage) stage { return &idleTimeoutStage{t, next} }

type idleTimeoutStage struct {
	IdleTimeout
	next stage
}

func (s *idleTimeoutStage) send(c *call, req *http.Request) (*http.Response, error) {
	c.idle = IdleTimeout{override(c.options.BodyIdleTimeout, s.Body), override(c.options.BodyIdleTimeout, s.Stream)}
	return s.next.send(c, req)
}
