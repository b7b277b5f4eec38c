package clock

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestInstantsFollowABubble(t *testing.T) {
	assert.False(t, Now().Virtual())
	synctest.Test(t, func(t *testing.T) {
		start, wall := Now(), time.Now()
		time.Sleep(time.Hour)
		assert.Positive(t, start)
		assert.True(t, start.Virtual())
		assert.Equal(t, time.Hour, Now().Sub(start))
		assert.WithinDuration(t, wall, start.Time(), 0)
	})
}

func TestDeadlinesSaturate(t *testing.T) {
	const start Instant = 100
	assert.Equal(t, Instant(99), start.Add(-1))
	assert.Equal(t, Instant(101), start.Deadline(1))
	for _, late := range []Instant{start.Add(math.MaxInt64), Never.Add(1), start.Deadline(0), start.Deadline(math.MaxInt64)} {
		assert.Equal(t, Never, late)
	}
}

func TestScale(t *testing.T) {
	for _, c := range []struct {
		d      time.Duration
		factor float64
		want   time.Duration
	}{
		{time.Second, 1.5, 1500 * time.Millisecond},
		{time.Second, 0, 0},
		{0, math.Inf(1), 0},
		{math.MaxInt64 - 1, 1, math.MaxInt64 - 1},
		{1 << 62, 2, math.MaxInt64},
		{1, math.Inf(1), math.MaxInt64},
	} {
		assert.Equal(t, c.want, Scale(c.d, c.factor), "%+v", c)
	}
}
