package quota

import (
	"time"

	"github.com/steady-http/steady/internal/clock"
)

const (
	// scoutPatience is how long others wait for news from a request that was sent
	// to learn the quota, before one more is sent.
	scoutPatience = time.Second
	// longestReset is how long a report is believed, so that one wrong header
	// cannot stop a client for good.
	longestReset = time.Hour
	// enoughTrips is how many it takes to know the fastest, which a new connection is not.
	enoughTrips = 8
	// longestGap bounds the spacing of a quota's last requests.
	longestGap = 250 * time.Millisecond
)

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
	takenAt    clock.Instant
	exact      bool // resetAt was not rounded up, or came with a refusal, and is not cut short

	trips   int
	fastest time.Duration // of those round trips

	// The largest values reported, as an estimate of a whole window.
	capacity int
	window   time.Duration
	refilled bool // until then, they may stem from the tail of one
}

// Take counts one request, or returns when to ask again at the latest. A request
// for which there is quota is never put off beyond latest.
func (l *Ledger) Take(now, latest clock.Instant) (ok bool, again clock.Instant) {
	if l.known && now >= l.reopens() {
		// Nothing says how much is back, so if none was left, a lone scout goes first.
		l.remaining = max(l.remaining, l.unanswered+1)
		l.guessed, l.heardAt, l.resetAt = true, now, now.Add(scoutPatience)
	}
	if l.known && l.remaining <= l.unanswered {
		return false, l.reopens()
	}
	if due := min(l.takenAt.Add(l.gap()), latest); due > now {
		return false, due
	}
	l.unanswered++
	l.takenAt = now
	return true, now
}

// reopens returns when to send a request so that it arrives just after the reset.
// The report was already on its way for part of a round trip, and the request
// will be for the rest.
func (l *Ledger) reopens() clock.Instant {
	if l.guessed || l.exact || l.trips < enoughTrips {
		return l.resetAt
	}
	return l.resetAt.Add(-l.fastest * 9 / 10)
}

// gap spaces out the last few requests of a quota: the very last waits half the
// time to the reset, the one before it a quarter, and so on. Their answers show
// a bucket that refills, or a window that ends, sooner than the stated reset,
// and the client settles on the server's pace without drawing a 429.
func (l *Ledger) gap() time.Duration {
	if !l.known || l.guessed {
		return 0
	}
	gap := min(l.reopens().Sub(l.takenAt)>>(l.remaining-l.unanswered), longestGap)
	if gap < time.Millisecond {
		return 0
	}
	return gap
}

// Wait estimates how long a request must wait behind the given number of others.
func (l *Ledger) Wait(now clock.Instant, ahead int) time.Duration {
	free := max(0, l.remaining-l.unanswered)
	if !l.known || ahead < free {
		return 0
	}
	nextWindow := max(now, l.reopens())
	if l.guessed {
		nextWindow = now // the scout's answer may open it at any moment
	}
	if !l.refilled {
		return nextWindow.Sub(now)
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
	r.Reset = min(r.Reset, longestReset)
	if l.trips++; l.trips == 1 || now.Sub(sent) < l.fastest {
		l.fastest = now.Sub(sent)
	}
	resetAt := now.Add(r.Reset)
	switch newer := sent >= l.heardAt; {
	case !l.known, newer && (l.guessed || r.Remaining >= l.remaining):
		l.resetAt, l.refilled = resetAt, l.known
	case l.guessed:
		l.remaining = max(0, l.remaining-1) // news from before the reset frees nothing
		return
	case r.Remaining >= l.remaining:
		return // overtaken by a later answer
	case r.Refused || resetAt < l.resetAt || resetAt.Sub(l.resetAt) >= time.Second:
		// Resets are rounded up to seconds: within one, the earliest is nearest the truth.
		l.resetAt = resetAt
	}
	l.known, l.guessed, l.exact, l.remaining, l.heardAt = true, false, r.Refused || r.Reset%time.Second != 0, r.Remaining, now
	l.capacity, l.window = max(l.capacity, r.Remaining+1), max(l.window, r.Reset)
}
