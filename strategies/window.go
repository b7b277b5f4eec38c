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
	oldest  int
	earlier [windowBuckets - 1]bucket
	current bucket
}

type bucket struct {
	start              clock.Instant
	attempts, failures uint32
}

func (w *window) add(now clock.Instant, length time.Duration, failed bool) {
	if w.current.attempts == 0 || now.Sub(w.current.start) > (length-1)/windowBuckets {
		w.earlier[w.oldest], w.oldest = w.current, (w.oldest+1)%len(w.earlier)
		w.current = bucket{start: now}
	}
	if w.length != length {
		w.length = length
	}
	w.current.attempts++
	if failed {
		w.current.failures++
	}
}

func (w *window) totals(now clock.Instant) (attempts, failures int) {
	count := func(b bucket) {
		if now.Sub(b.start) < w.length {
			attempts += int(b.attempts)
			failures += int(b.failures)
		}
	}
	count(w.current)
	for _, b := range &w.earlier {
		count(b)
	}
	return attempts, failures
}
