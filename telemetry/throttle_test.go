package telemetry

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/strategies"
)

func TestThrottleIsBoundedAndLosesNoCount(t *testing.T) {
	var th throttle
	now, accounted, largest := time.Now(), 0, 0
	const events = 50_000
	for i := range events {
		event := steady.Event{Kind: strategies.EventRefusal, Key: fmt.Sprint(i / 10)}
		if i%3 == 0 {
			event.Kind, event.To = strategies.EventTransition, strategies.StateOpen
		}
		if suppressed, ok := th.allow(&event, now); ok {
			accounted += 1 + suppressed
		}
		now, largest = now.Add(10*time.Millisecond), max(largest, len(th.topics))
	}
	for _, s := range th.topics {
		accounted += s.suppressed
	}
	assert.Equal(t, events, accounted)
	assert.LessOrEqual(t, largest, maxTopics+5)
}
