package quota

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/steady-http/steady/internal/clock"
)

const start = clock.Instant(time.Hour)

func reportedLedger(r Report) *Ledger {
	l := new(Ledger)
	l.Take(start, start)
	l.Reported(r, start, start)
	return l
}

// takeAll counts how many requests that cannot wait may go.
func takeAll(l *Ledger, now clock.Instant, most int) (taken int) {
	for ; taken < most; taken++ {
		if ok, _ := l.Take(now, now); !ok {
			break
		}
	}
	return taken
}

func TestLedgerCountsUnansweredRequests(t *testing.T) {
	assert.Equal(t, 100, takeAll(new(Ledger), start, 100))

	l := reportedLedger(Report{Remaining: 3, Reset: time.Minute})
	assert.Equal(t, 3, takeAll(l, start, 100))
	assert.Equal(t, time.Minute, l.Wait(start, 50), "the size of a window is not known yet")
	l.Cancel()
	assert.Equal(t, 1, takeAll(l, start, 100))
}

func TestLedgerIgnoresAnAnswerThatWasOvertaken(t *testing.T) {
	l := reportedLedger(Report{Remaining: 2, Reset: time.Minute})
	takeAll(l, start, 2)
	l.Reported(Report{Remaining: 0, Reset: time.Minute}, start, start+1)
	l.Reported(Report{Remaining: 1, Reset: time.Minute}, start, start+2)
	assert.Zero(t, takeAll(l, start+2, 100))
}

func TestLedgerSendsOneScoutAfterAReset(t *testing.T) {
	l := reportedLedger(Report{Remaining: 1, Reset: time.Minute})
	takeAll(l, start, 1)
	reset := start.Add(time.Minute)
	assert.Equal(t, 1, takeAll(l, reset, 100))
	l.Reported(Report{}, start, reset)
	assert.Zero(t, takeAll(l, reset, 100), "an answer from the old window")

	l.Reported(Report{Remaining: 9, Reset: time.Minute}, reset, reset)
	assert.Equal(t, 9, takeAll(l, reset, 100))
	assert.Equal(t, 3*time.Minute, l.Wait(reset, 25))
}

func TestLedgerSpacesOutTheLastRequests(t *testing.T) {
	for remaining, gap := range map[int]time.Duration{1: longestGap, 3: time.Second / 8, 100: 0} {
		_, again := reportedLedger(Report{Remaining: remaining, Reset: time.Second}).Take(start, clock.Never)
		assert.Equal(t, gap, again.Sub(start))
	}
}
