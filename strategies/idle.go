package strategies

import (
	"sync/atomic"
	"time"

	"github.com/steady-http/steady/internal/clock"
)

// An idleWatch times the Reads of a body without reading the clock for each.
//
// A Read only raises a flag. The alarm takes a glance soon after, and starts the
// clock for a Read that it finds under way, so a timeout can come that much late.
// Virtual time takes no glances, because tests rely on exact instants.
type idleWatch struct {
	limit time.Duration
	// state is one of the constants below, or the Instant at which a Read times out.
	state atomic.Int64
}

const (
	unwatched    = iota // no Read, and no glance to come
	betweenReads        // a glance is to come
	readBegun           // a glance is to come, and will start the clock
)

func (w *idleWatch) glance(now clock.Instant) clock.Instant {
	return now.Add(min(w.limit/16, time.Second))
}

// open returns when to take the first glance.
func (w *idleWatch) open(now clock.Instant) clock.Instant {
	if w.limit == 0 || now.Virtual() {
		return clock.Never
	}
	w.state.Store(betweenReads)
	return w.glance(now)
}

// beginRead reports whether the alarm is sure to notice. If not, call wake.
func (w *idleWatch) beginRead() bool { return w.state.CompareAndSwap(betweenReads, readBegun) }

// wake begins a Read, and returns when the alarm must ring.
func (w *idleWatch) wake(now clock.Instant) clock.Instant {
	if !now.Virtual() {
		w.state.Store(readBegun)
		return w.glance(now)
	}
	due := now.Add(w.limit)
	w.state.Store(int64(due))
	return due
}

func (w *idleWatch) endRead() {
	if !w.state.CompareAndSwap(readBegun, betweenReads) {
		w.state.Store(unwatched)
	}
}

// due takes a glance, and returns when the Read under way times out.
func (w *idleWatch) due(now clock.Instant) clock.Instant {
	for {
		switch state := w.state.Load(); state {
		case unwatched:
			return clock.Never
		case betweenReads:
			w.state.CompareAndSwap(state, unwatched)
		case readBegun:
			w.state.CompareAndSwap(state, int64(now.Add(w.limit)))
		default:
			return clock.Instant(state)
		}
	}
}
