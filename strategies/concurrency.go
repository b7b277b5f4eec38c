package strategies

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/steady-http/steady/internal/clock"
)

// Concurrency limits the calls in flight, so that a slow host cannot tie up all
// of a program's goroutines and memory. A call over a limit waits in the queue
// if there is room, and otherwise fails with [ErrConcurrencyLimit].
type Concurrency struct {
	Limit   int // calls in flight to all hosts; zero is no limit
	PerHost int // calls in flight to one host; zero is no limit

	QueueSize    int           // calls that may wait, first in, first out; zero is none
	QueueTimeout time.Duration // the longest wait; zero is no limit

	// ShedBacklog lowers the limit of a host that is visibly working through a
	// queue, to the calls that it can answer before they time out. It is off if
	// Limit, PerHost and Adaptive all are.
	ShedBacklog bool

	// Adaptive lets each host's limit follow its latency and its signs of
	// overload, between AdaptiveFloor (at least 1) and PerHost.
	Adaptive      bool
	AdaptiveFloor int

	// HoldUntilBodyEnds keeps a permit until the response body is read or closed
	// or the context ends, to limit downloads. Otherwise it ends with the headers.
	HoldUntilBodyEnds bool
}

// Wrap implements [Layer].
func (o Concurrency) Wrap(next http.RoundTripper) http.RoundTripper { return alone(o, next) }

func (o Concurrency) validate(v *validator) {
	v.count("Concurrency.Limit", o.Limit)
	v.count("Concurrency.PerHost", o.PerHost)
	v.count("Concurrency.QueueSize", o.QueueSize)
	v.duration("Concurrency.QueueTimeout", o.QueueTimeout)
	v.count("Concurrency.AdaptiveFloor", o.AdaptiveFloor)
}

func (o Concurrency) attach(s *Stack, next stage) stage {
	if o.Limit == 0 && o.PerHost == 0 && !o.Adaptive {
		if len(s.config.Observers) == 0 {
			return next
		}
		o.ShedBacklog = false // the stage only counts, for those who watch
	}
	stage := &concurrencyStage{Concurrency: o, permits: &s.permits, next: next}
	if s.failover == nil {
		stage.breaker = s.breaker
	}
	return stage
}

type concurrencyStage struct {
	Concurrency
	permits *permits
	breaker *breakerStage // nil unless its refusal is the last word
	next    stage
}

func (s *concurrencyStage) send(c *call, req *http.Request) (resp *http.Response, err error) {
	h := c.host
	if !s.permits.tryAcquire(s, &h.Value) {
		if err := s.wait(c); err != nil {
			return nil, err
		}
	}
	defer func() {
		if s.HoldUntilBodyEnds && resp != nil {
			s.holdThrough(c.ctx, resp, h)
		} else {
			s.permits.release(&h.Value)
		}
	}()

	start, inFlight := c.now, int(h.Value.permits.Load())
	resp, err = s.next.send(c, req)
	start = min(c.lastUpload.since(start), c.now) // a long upload is not a slow host
	if s.ShedBacklog {
		h.Value.backlog.observe(c, start, inFlight)
	}
	if s.Adaptive {
		lazily(&h.Value.adaptive).observe(c, statusOf(resp), start, inFlight)
	}
	return resp, err
}

// hostLimit returns the limit that holds for a host now, and the setting behind it.
func (s *concurrencyStage) hostLimit(h *hostState) (limit int, option string) {
	limit, option = unlimitedIfZero(s.PerHost), "Concurrency.PerHost"
	if s.ShedBacklog {
		if answerable := h.backlog.limit(); answerable < limit {
			limit, option = answerable, "Concurrency.ShedBacklog"
		}
	}
	if s.Adaptive {
		if learned := max(1, s.AdaptiveFloor, lazily(&h.adaptive).limit()); learned < limit {
			limit, option = learned, "Concurrency.Adaptive"
		}
	}
	return limit, option
}

func (s *concurrencyStage) wait(c *call) error {
	if refusal := s.breaker.refusal(c); refusal != nil {
		return c.refuse(refusal)
	}
	h := &c.host.Value
	w := s.permits.enqueue(s, h)
	if w == nil {
		limit, option := s.hostLimit(h)
		if s.QueueSize > 0 {
			option = "Concurrency.QueueSize"
		} else if int(h.permits.Load()) < limit && s.Limit > 0 {
			option = "Concurrency.Limit"
		}
		return c.refuse(&RefusedError{Reason: ReasonConcurrencyLimit, RetryAfter: h.latency.usual(), option: option})
	}

	admitted := false
	defer func() {
		if !admitted {
			s.permits.leave(w)
		}
	}()
	start := c.now
	granted, err := c.await(w.granted, start.Deadline(s.QueueTimeout))
	if c.now > start {
		c.emit(Event{Kind: EventWait, Reason: ReasonConcurrencyLimit, Duration: c.now.Sub(start)})
		c.now = clock.Now()
	}
	if err == nil && !granted {
		err = c.refuse(&RefusedError{Reason: ReasonConcurrencyLimit, RetryAfter: h.latency.usual(), option: "Concurrency.QueueTimeout"})
	}
	admitted = err == nil
	return err
}

func (s *concurrencyStage) holdThrough(ctx context.Context, resp *http.Response, h *host) {
	h.Retain()
	release := sync.OnceFunc(func() {
		s.permits.release(&h.Value)
		h.Release()
	})
	stop := context.AfterFunc(ctx, release)
	afterBody(resp, func() {
		stop()
		release()
	})
}
