package strategies

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/steady-http/steady/internal/clock"
)

// Only real time takes glances, so this hands the watch real instants and never sleeps.
func TestIdleWatchTimesAReadFromTheGlanceThatFindsIt(t *testing.T) {
	start := clock.Now()
	at := func(seconds int) clock.Instant { return start.Add(time.Duration(seconds) * time.Second) }
	w := idleWatch{limit: time.Minute}

	assert.Equal(t, at(1), w.open(at(0)))
	assert.True(t, w.beginRead())
	w.endRead()
	assert.True(t, w.beginRead())
	assert.Equal(t, at(61), w.due(at(1)))
	assert.Equal(t, at(61), w.due(at(30)), "a later glance does not restart it")

	w.endRead()
	assert.Equal(t, clock.Never, w.due(at(61)), "time between reads does not count")
	assert.False(t, w.beginRead(), "no glance is to come")
	assert.Equal(t, at(101), w.wake(at(100)))
	w.endRead()
	assert.Equal(t, clock.Never, w.due(at(101)))
	assert.False(t, w.beginRead(), "the glance has passed")
}
