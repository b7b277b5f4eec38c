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

// An adaptiveLimit holds a host that is under strain to a few times the
// concurrency that it is known to put to use.
//
// An answer that came at the host's normal latency, with n calls in flight,
// shows that the host works on n at once. One that took ten times as long shows
// that it works on n/10 and queues the rest. The limit is a multiple of the
// best such showing, which fades with time and is cut on each sign of overload.
//
// Strain is recent answers that were slow, a sign of overload, or silence while
// calls wait. Without it there is no limit, so a burst costs a healthy host nothing.
type adaptiveLimit struct {
	current  atomic.Int64 // zero while it learns
	patience atomic.Int64 // a Duration, beyond which an answer is slow
	strained atomic.Bool  // by the recent answers
	askedAt  atomic.Int64 // the Instant of the first call since the last good answer; zero if none

	mu        sync.Mutex
	samples   int
	normal    float64 // latency, in seconds
	deviation float64 // of the latency from normal
	recent    float64 // latency of the last few answers
	useful    float64 // calls that the host works on at once
	updated   clock.Instant
	cutAt     clock.Instant
}

const (
	adaptiveHeadroom = 4
	adaptiveCut      = 0.8
	adaptiveWarmUp   = 50 // answers
	// adaptiveMemory is how long a burst is remembered, and about how long a host
	// must stay slow for that to become its normal latency.
	adaptiveMemory = 2 * time.Minute
	// adaptivePatience is the least that counts as slow; our own process can pause for less.
	adaptivePatience = 50 * time.Millisecond
)

// limit returns the limit for a call that wants to start now.
func (l *adaptiveLimit) limit() int {
	if !l.strained.Load() {
		now := clock.Now()
		l.askedAt.CompareAndSwap(0, int64(now))
		if asked := clock.Instant(l.askedAt.Load()); asked == 0 || now.Sub(asked) <= time.Duration(l.patience.Load()) {
			return math.MaxInt
		}
	}
	return unlimitedIfZero(int(l.current.Load()))
}

// observe takes a finished call, which began at start as one of inFlight.
func (l *adaptiveLimit) observe(c *call, status int, start clock.Instant, inFlight int) {
	overloaded := status == http.StatusTooManyRequests || status == http.StatusServiceUnavailable ||
		c.health == classify.Transient && (c.reason == ReasonAttemptTimeout || c.reason == ReasonTotalTimeout || c.reason == ReasonDeadline)
	if c.verdict == classify.Healthy || c.host.Value.permits.Load() <= 1 {
		l.askedAt.Store(0)
	}
	if !overloaded && c.verdict != classify.Healthy {
		return
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if overloaded {
		l.recent = max(l.recent, 2*l.slow())
		// Calls that began before the last cut have been answered by it.
		if start > l.cutAt {
			l.useful, l.cutAt = l.useful*adaptiveCut, c.now
		}
	} else {
		l.learn(c, c.now.Sub(start).Seconds(), inFlight)
	}
	if l.samples >= adaptiveWarmUp {
		l.current.Store(int64(max(1, math.Ceil(adaptiveHeadroom*l.useful))))
		l.patience.Store(int64(clock.Scale(time.Second, l.slow())))
		l.strained.Store(l.recent > l.slow())
	}
}

// slow is the latency, in seconds, that is clearly more than normal.
func (l *adaptiveLimit) slow() float64 {
	return max(2*l.normal, l.normal+4*l.deviation, adaptivePatience.Seconds())
}

func (l *adaptiveLimit) learn(c *call, took float64, inFlight int) {
	// Only time in use fades the memory, so that a pause between bursts does not.
	elapsed := min(max(0, c.now.Sub(l.updated)), time.Second)
	fade := float64(elapsed) / float64(adaptiveMemory)
	l.updated = c.now
	if c.attempts.Load() != 1 || c.waited {
		took = l.normal // its time went on our own waits, during which it needed its permit
	} else {
		sample := took
		if l.samples++; l.samples > adaptiveWarmUp {
			sample = min(took, l.slow()) // so that an overload does not soon pass for normal
		}
		weight := max(fade, 1/float64(l.samples))
		l.normal += (sample - l.normal) * weight
		l.deviation += (math.Abs(sample-l.normal) - l.deviation) * weight
	}
	l.recent += (min(took, 2*l.slow()) - l.recent) / 8
	shown := float64(inFlight)
	if took > l.normal {
		shown *= l.normal / took
	}
	l.useful = max(l.useful*(1-fade), shown)
}
