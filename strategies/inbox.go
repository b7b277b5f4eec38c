package strategies

import (
	"sync"
	"time"

	"github.com/steady-http/steady/internal/alarm"
	"github.com/steady-http/steady/internal/clock"
)

// An inbox is where a race hears that a runner has finished, or that it is time
// for a hedge. It does the work of two channels and a timer, and allocates nothing.
type inbox struct {
	alarm *alarm.Alarm[inbox]

	mu       sync.Mutex // guards what follows
	news     sync.Cond
	finished *runner // the earliest of a chain
	reminder clock.Instant
	reminded bool
	closed   bool
}

func (b *inbox) open(alarms *alarm.Pool[inbox], now clock.Instant) {
	b.news.L, b.reminder, b.alarm = &b.mu, clock.Never, alarms.Borrow(now)
	b.alarm.Start(b, clock.Never, now)
}

// remindAfter replaces the reminder. A zero delay sets none.
func (b *inbox) remindAfter(delay time.Duration, now clock.Instant) {
	due := now.Deadline(delay)
	b.mu.Lock()
	b.reminder, b.reminded = due, false
	b.mu.Unlock()
	b.alarm.Advance(due, now)
}

func (b *inbox) ring(now clock.Instant) clock.Instant {
	b.mu.Lock()
	defer b.mu.Unlock()
	if now >= b.reminder {
		b.reminder, b.reminded = clock.Never, true
		b.news.Signal()
	}
	return b.reminder
}

// post hands in a runner. If the race is over, its response is closed.
func (b *inbox) post(done *runner) {
	b.mu.Lock()
	if b.closed {
		b.mu.Unlock()
		closeResponse(done.resp)
		return
	}
	last := &b.finished
	for *last != nil {
		last = &(*last).later
	}
	*last = done
	b.mu.Unlock()
	b.news.Signal()
}

// await returns the next runner to finish, or nil if the reminder comes first.
func (b *inbox) await() *runner {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.finished == nil && !b.reminded {
		b.news.Wait()
	}
	done := b.finished
	if done == nil {
		b.reminded = false
	} else {
		b.finished = done.later
	}
	return done
}

func (b *inbox) close() {
	b.alarm.Return()
	b.mu.Lock()
	unread := b.finished
	b.finished, b.closed = nil, true
	b.mu.Unlock()
	for ; unread != nil; unread = unread.later {
		go closeResponse(unread.resp) // the winner does not wait for a loser's Close
	}
}
