package strategies

import (
	"math"
	"sync"
	"sync/atomic"
	"time"
)

// hedgeTiming finds a quantile of a host's recent latency, in a histogram of
// fixed size whose old counts fade.
type hedgeTiming struct {
	quantile atomic.Int64 // a Duration; zero until there are samples enough
	// allowance caps hedges when all answers slow down faster than the quantile follows.
	allowance budget

	mu      sync.Mutex
	samples int
	counts  [timingBuckets]uint16
}

const (
	timingSmallest   = 50 * time.Microsecond
	timingPerDouble  = 4  // buckets, so each is 19% wider than the last
	timingBuckets    = 96 // up to 14 minutes
	timingRefresh    = 16 // samples between two readings of the quantile
	timingHalveAt    = 1024
	allowanceReserve = 20
)

func (t *hedgeTiming) delay() time.Duration { return time.Duration(t.quantile.Load()) }

func (t *hedgeTiming) afford() bool { return t.allowance.spend(Budget{Reserve: allowanceReserve}) }

func (t *hedgeTiming) observe(took time.Duration, quantile float64) {
	// Twice the share of calls that the quantile leaves above it.
	t.allowance.earn(Budget{Ratio: 2 * (1 - quantile)})
	index := int(timingPerDouble * math.Log2(float64(max(took, timingSmallest))/float64(timingSmallest)))

	t.mu.Lock()
	defer t.mu.Unlock()
	t.counts[min(index, timingBuckets-1)]++
	if t.samples++; t.samples%timingRefresh != 0 {
		return
	}
	total := 0
	for _, count := range &t.counts {
		total += int(count)
	}
	below := 0
	for i, count := range &t.counts {
		if below += int(count); float64(below) >= quantile*float64(total) {
			t.quantile.Store(int64(float64(timingSmallest) * math.Exp2(float64(i+1)/timingPerDouble)))
			break
		}
	}
	if total >= timingHalveAt {
		for i := range t.counts {
			t.counts[i] /= 2
		}
	}
}
