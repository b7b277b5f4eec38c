package strategies

import (
	"sync/atomic"
	"time"
)

// latency estimates how long a host's successes take, as TCP does for round
// trips. Updates that collide lose a sample, which an estimate can afford.
type latency struct {
	// packed holds the mean and the mean deviation, in microseconds. It is zero
	// until the first sample.
	packed atomic.Uint64
}

func (l *latency) load() (mean, deviation int64) {
	packed := l.packed.Load()
	return int64(packed >> 32), int64(uint32(packed))
}

func (l *latency) observe(took time.Duration) {
	sample := min(max(1, took.Microseconds()), 1<<31)
	mean, deviation := l.load()
	if mean == 0 {
		l.packed.Store(uint64(sample) << 32)
		return
	}
	miss := sample - mean
	newMean, newDeviation := mean+miss/8, deviation+(max(miss, -miss)-deviation)/4
	if newMean != mean || newDeviation != deviation {
		l.packed.Store(uint64(newMean)<<32 | uint64(newDeviation))
	}
}

func (l *latency) known() bool { return l.packed.Load() != 0 }

// usual is zero if no success is known.
func (l *latency) usual() time.Duration {
	mean, _ := l.load()
	return time.Duration(mean) * time.Microsecond
}

// fairChance is how long a host must have had before a deadline that cuts an
// attempt short counts against it: clearly longer than its successes take.
func (l *latency) fairChance() time.Duration {
	const (
		whenUnknown = time.Second
		atLeast     = 20 * time.Millisecond // a pause in our own process can last this long
	)
	mean, deviation := l.load()
	if mean == 0 {
		return whenUnknown
	}
	return max(atLeast, time.Duration(max(2*mean, mean+4*deviation))*time.Microsecond)
}
