package quota

import (
	"time"

	"github.com/steady-http/steady/internal/clock"
)

// scoutPatience is how long others wait for news from a request that was sent
// to learn the quota, before one more is sent.
const scoutPatience = time.Second

// A Ledger counts requests against the last word from the server. It is handed
// the time, and is not safe for concurrent use. The zero Ledger knows of no
// quota and lets everything through.
type Ledger struct {
	known      bool
	guessed    bool // the window began after the last report
	remaining  int  // as reported, so before the unanswered requests
	unanswered int
	heardAt    clock.Instant // when remaining was reported
	resetAt    clock.Instant

	// The largest values reported, as an estimate of a whole window.
	capacity int
	window   time.Duration
}

// Take counts one request, or returns when to ask again at the latest.
func (l *Ledger) Take(now clock.Instant) (ok bool, again clock.Instant) {
	if l.known && now >= l.resetAt {
		// A quota that ran out may not be back yet, so a lone scout goes first.
		if l.remaining > l.unanswered {
			l.remaining = l.capacity
		}
		l.remaining = max(l.remaining, l.unanswered+1)
		l.guessed, l.heardAt, l.resetAt = true, now, now.Add(scoutPatience)
	}
	if l.known && l.remaining <= l.unanswered {
		return false, l.resetAt
	}
	l.unanswered++
	return true, now
}

// Wait estimates how long a request must wait behind the given number of others.
func (l *Ledger) Wait(now clock.Instant, ahead int) time.Duration {
	free := max(0, l.remaining-l.unanswered)
	if !l.known || ahead < free {
		return 0
	}
	nextWindow := max(now, l.resetAt)
	if l.guessed {
		nextWindow = now // the scout's answer may open it at any moment
	}
	windows := (ahead - free) / l.capacity
	return nextWindow.Add(clock.Scale(l.window, float64(windows))).Sub(now)
}

// Cancel ends a request that brought no answer.
func (l *Ledger) Cancel() { l.unanswered-- }

// Unreported ends a request whose answer said nothing of the quota. If nothing
// has been said since the window began, there no longer is one.
func (l *Ledger) Unreported(sent clock.Instant) {
	l.unanswered--
	if l.guessed && sent >= l.heardAt {
		l.known = false
	}
}

// Reported ends a request whose answer carried a report.
func (l *Ledger) Reported(r Report, sent, now clock.Instant) {
	l.unanswered--
	// Counted from the sending, the trip there cancels out and windows do not drift.
	resetAt := sent.Add(r.Reset)
	switch newer := sent >= l.heardAt; {
	case !l.known, newer && (l.guessed || r.Remaining >= l.remaining):
		l.resetAt = resetAt
	case l.guessed, r.Remaining >= l.remaining:
		return // from an earlier window, or overtaken by a later answer
	case resetAt < l.resetAt || resetAt.Sub(l.resetAt) >= time.Second:
		// Resets are rounded up to seconds: within one, the earliest is nearest the truth.
		l.resetAt = resetAt
	}
	l.known, l.guessed, l.remaining, l.heardAt = true, false, r.Remaining, now
	l.capacity, l.window = max(l.capacity, r.Remaining+1), max(l.window, r.Reset)
}
