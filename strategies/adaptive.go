package strategies

import (
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
)

// An adaptiveLimit allows a host a few times the concurrency that it is known
// to put to use.
//
// An answer that came at the host's normal latency, with n calls in flight,
// shows that the host works on n at once. One that took ten times as long shows
// that it works on n/10 and queues the rest. The limit is a multiple of the
// best such showing, which fades with time and is cut on each sign of overload.
// So it grows within a round trip when demand does, and stands still when the
// host hangs or only queues.
type adaptiveLimit struct {
	current atomic.Int64 // zero while it learns

	mu      sync.Mutex
	samples int
	normal  float64 // latency, in seconds
	useful  float64 // calls that the host works on at once
	updated clock.Instant
	cutAt   clock.Instant
}

const (
	adaptiveHeadroom = 4
	adaptiveCut      = 0.8
	adaptiveWarmUp   = 50 // answers
	// adaptiveMemory is how long a burst is remembered, and how long a host must
	// stay slow for that to become its normal latency.
	adaptiveMemory = 2 * time.Minute
)

func (l *adaptiveLimit) limit() int { return unlimitedIfZero(int(l.current.Load())) }

// observe takes a finished call, which began at start as one of inFlight.
func (l *adaptiveLimit) observe(c *call, status int, start clock.Instant, inFlight int) {
	overloaded := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable ||
		c.health == classify.Transient && (c.reason == ReasonAttemptTimeout || c.reason == ReasonTotalTimeout || c.reason == ReasonDeadline)
	if !overloaded && c.verdict != classify.Healthy {
		return
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if overloaded {
		// Calls that began before the last cut have been answered by it.
		if start > l.cutAt {
			l.useful, l.cutAt = l.useful*adaptiveCut, c.now
		}
	} else {
		l.learn(c, c.now.Sub(start).Seconds(), inFlight)
	}
	if l.samples >= adaptiveWarmUp {
		l.current.Store(int64(max(1, math.Ceil(adaptiveHeadroom*l.useful))))
	}
}

func (l *adaptiveLimit) learn(c *call, took float64, inFlight int) {
	// Only time in use fades the memory, so that a pause between bursts does not.
	elapsed := min(max(0, c.now.Sub(l.updated)), time.Second)
	fade := float64(elapsed) / float64(adaptiveMemory)
	l.updated = c.now
	if c.attempts.Load() != 1 || c.waited {
		took = l.normal // its time went on our own waits, during which it needed its permit
	} else {
		l.samples++
		l.normal += (took - l.normal) * max(fade, 1/float64(l.samples))
	}
	shown := float64(inFlight)
	if took > l.normal {
		shown *= l.normal / took
	}
	l.useful = max(l.useful*(1-fade), shown)
}
