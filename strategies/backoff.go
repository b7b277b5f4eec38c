package strategies

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/steady-http/steady/internal/clock"
)

// Backoff is how the wait grows from one retry to the next.
type Backoff int

// The kinds of backoff, with their waits as multiples of Retry.Delay.
const (
	BackoffExponential Backoff = iota // 1, 2, 4, 8
	BackoffLinear                     // 1, 2, 3, 4
	BackoffConstant                   // 1, 1, 1, 1
)

var backoffNames = names[Backoff]{"exponential", "linear", "constant"}

func (b Backoff) String() string { return backoffNames.format(b) }

// MarshalText returns "exponential", "linear" or "constant".
func (b Backoff) MarshalText() ([]byte, error) { return []byte(b.String()), nil }

// UnmarshalText reads what MarshalText writes, in any case.
func (b *Backoff) UnmarshalText(text []byte) error { return backoffNames.parse(text, b) }

const (
	maxRetryAfterJitter = 0.2
	minSqueezedWait     = 10 * time.Millisecond
)

// wait returns the wait before a retry, or why it would be too long.
func (o *Retry) wait(c *call, retry int) (time.Duration, Reason) {
	timeLeft := c.timeLeft()
	if c.hasRetryAfter {
		if o.MaxRetryAfter > 0 && c.retryAfter > o.MaxRetryAfter {
			return 0, ReasonMaxRetryAfter
		}
		if c.retryAfter >= timeLeft {
			return 0, ReasonNoTime
		}
		spread := min(clock.Scale(c.retryAfter, min(o.Jitter, maxRetryAfterJitter)), (timeLeft-c.retryAfter)/2)
		return between(c.retryAfter, c.retryAfter+spread), ""
	}

	wait := o.backoff(retry)
	if wait < timeLeft {
		return wait, ""
	}
	// A caller in a hurry is better served by a quick retry than by none.
	if o.Jitter > 0 && o.DelayFunc == nil && c.host.Value.latency.known() && timeLeft/4 >= minSqueezedWait {
		return between(timeLeft/4, timeLeft/2), ""
	}
	return 0, ReasonNoTime
}

func (o *Retry) backoff(retry int) time.Duration {
	wait, ceiling := o.Delay, growthCap(o.Delay, o.MaxDelay)
	switch {
	case o.DelayFunc != nil:
		wait, ceiling = max(0, o.DelayFunc(retry)), forever
	case o.Backoff == BackoffExponential:
		wait = doubled(wait, retry-1)
	case o.Backoff == BackoffLinear:
		wait = clock.Scale(wait, float64(retry))
	}
	wait = min(wait, ceiling)
	longest := clock.Scale(wait, 1+o.Jitter)
	if wait > o.Delay {
		longest = min(longest, ceiling)
	}
	return between(clock.Scale(wait, 1-o.Jitter), longest)
}

// growthCap returns how far a duration may grow: never less than its start.
func growthCap(start, limit time.Duration) time.Duration {
	if limit == 0 {
		return forever
	}
	return max(start, limit)
}

func doubled(d time.Duration, times int) time.Duration { return clock.Scale(d, math.Ldexp(1, times)) }

func between(low, high time.Duration) time.Duration {
	if high <= low {
		return low
	}
	return low + rand.N(high-low)
}
