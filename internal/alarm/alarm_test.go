package alarm

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"pgregory.net/rapid"

	"github.com/steady-http/steady/internal/clock"
)

type sleeper struct {
	due, wokeAt atomic.Int64
	woke        chan struct{}
}

func newSleeper(due clock.Instant) *sleeper {
	s := &sleeper{woke: make(chan struct{})}
	s.due.Store(int64(due))
	return s
}

func (s *sleeper) ring(now clock.Instant) clock.Instant {
	if due := clock.Instant(s.due.Load()); now < due {
		return due
	}
	if s.wokeAt.CompareAndSwap(0, int64(now)) {
		close(s.woke)
	}
	return clock.Never
}

// A bubble is never lent a used alarm, so this passes one on by hand.
func TestEachOwnerIsWokenExactlyAtItsDeadline(t *testing.T) {
	for seed := range 200 {
		type turn struct{ Deadline, Stay int }
		turns := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) turn {
			return turn{2 * rapid.IntRange(1, 20).Draw(t, "deadline"), 2*rapid.IntRange(0, 20).Draw(t, "stay") + 1}
		}), 1, 20).Example(seed)

		synctest.Test(t, func(t *testing.T) {
			alarm := (&Pool[sleeper]{Ring: (*sleeper).ring}).Borrow(clock.Now())
			for _, turn := range turns {
				now := clock.Now()
				due := now.Add(time.Duration(turn.Deadline) * time.Second)
				owner := newSleeper(due)
				alarm.Start(owner, due, now)
				time.Sleep(time.Duration(turn.Stay) * time.Second)
				synctest.Wait()
				alarm.Return()

				if turn.Stay < turn.Deadline {
					due = 0
				}
				assert.EqualValues(t, due, owner.wokeAt.Load(), "seed %d", seed)
			}
		})
	}
}

func TestAlarmsThatAreReusedStillRing(t *testing.T) {
	pool := Pool[sleeper]{Ring: (*sleeper).ring}
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			for i := range 200 {
				now := clock.Now()
				due := now.Add([]time.Duration{time.Hour, time.Microsecond}[i%2])
				owner, alarm := newSleeper(due), pool.Borrow(now)
				alarm.Start(owner, due, now)
				if i%2 == 1 {
					<-owner.woke
					assert.GreaterOrEqual(t, owner.wokeAt.Load(), int64(due))
				}
				alarm.Return()
			}
		})
	}
	wg.Wait()
}

func TestOnePoolServesRealTimeAndSeveralBubbles(t *testing.T) {
	pool := Pool[sleeper]{Ring: (*sleeper).ring}
	use := func(t *testing.T) {
		now := clock.Now()
		due := now.Add(time.Microsecond)
		owner, alarm := newSleeper(due), pool.Borrow(now)
		alarm.Start(owner, due, now)
		<-owner.woke
		alarm.Return()
		assert.GreaterOrEqual(t, owner.wokeAt.Load(), int64(due))
	}
	for range 3 {
		use(t)
		synctest.Test(t, use)
	}
}

// A timer that is set keeps its alarm and its pool in memory.
func TestAnAlarmThatIsGivenBackSoonLetsGoOfItsTimer(t *testing.T) {
	pool := Pool[sleeper]{Ring: (*sleeper).ring}
	useForAYear := func() (*Alarm[sleeper], clock.Instant) {
		now := clock.Now()
		due := now.Add(365 * 24 * time.Hour)
		alarm := pool.Borrow(now)
		alarm.Start(newSleeper(due), due, now)
		alarm.Return()
		return alarm, now
	}

	alarm, now := useForAYear()
	assert.LessOrEqual(t, clock.Instant(alarm.wake.Load()).Sub(now), time.Minute)
	synctest.Test(t, func(t *testing.T) {
		alarm, _ := useForAYear()
		assert.False(t, alarm.timer.Stop(), "virtual time may never move on")
	})
}
