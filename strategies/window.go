package strategies

import (
	"time"

	"github.com/steady-http/steady/internal/clock"
)

const windowBuckets = 10

// A window counts recent attempts in buckets, each of which begins with the
// first attempt that does not fit the one before.
type window struct {
	length  time.Duration
	newest  int
	buckets [windowBuckets]bucket
}

type bucket struct {
	start              clock.Instant
	attempts, failures uint32
}

func (w *window) add(now clock.Instant, length time.Duration, failed bool) {
	w.length = length
	b := &w.buckets[w.newest]
	if b.attempts == 0 || now.Sub(b.start) > (length-1)/windowBuckets {
		w.newest = (w.newest + 1) % windowBuckets
		b = &w.buckets[w.newest]
		*b = bucket{start: now}
	}
	b.attempts++
	if failed {
		b.failures++
	}
}

func (w *window) totals(now clock.Instant) (attempts, failures int) {
	for _, b := range &w.buckets {
		if now.Sub(b.start) < w.length {
			attempts += int(b.attempts)
			failures += int(b.failures)
		}
	}
	return attempts, failures
}
