// Package clock holds time as a single integer. Reading it costs half of
// [time.Now], which also reads the wall clock, and it fits in an atomic.
package clock

import (
	"math"
	"time"
)

// An Instant is a point on the monotonic clock. The zero Instant is long ago.
type Instant int64

// Never is later than every other Instant.
const Never Instant = math.MaxInt64

// A synctest bubble starts in 2000, before the epoch. The offset keeps its
// instants positive, so that they compare and subtract like any others.
const offset = 100 * 365 * 24 * time.Hour

var epoch = time.Now()

// Now returns the current instant.
func Now() Instant { return Instant(time.Since(epoch) + offset) }

// Add returns i+d, or Never if that overflows.
func (i Instant) Add(d time.Duration) Instant {
	if d > 0 && i > Never-Instant(d) {
		return Never
	}
	return i + Instant(d)
}

// Deadline returns when a limit that starts at i runs out: Never if it is zero.
func (i Instant) Deadline(limit time.Duration) Instant {
	if limit == 0 {
		return Never
	}
	return i.Add(limit)
}

// Sub returns i-j.
func (i Instant) Sub(j Instant) time.Duration { return time.Duration(i - j) }

// Time returns i on the wall clock.
func (i Instant) Time() time.Time { return time.Now().Add(i.Sub(Now())) }

// Scale returns d times a factor, neither of them negative, without overflow.
func Scale(d time.Duration, factor float64) time.Duration {
	if d == 0 {
		return 0
	}
	if factor == 1 {
		return d
	}
	if scaled := math.Round(float64(d) * factor); scaled < math.MaxInt64 {
		return time.Duration(scaled)
	}
	return math.MaxInt64
}

// Virtual reports whether i was read in a synctest bubble, whose timers and
// channels must not be used outside it. Real time never precedes the epoch.
func (i Instant) Virtual() bool { return i < Instant(offset) }
