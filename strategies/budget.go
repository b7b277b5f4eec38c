package strategies

import (
	"math"
	"sync/atomic"
)

// A Budget ties a host's retries to its successes, so that an outage does not
// multiply the load on it. Hedges and resumed bodies draw on it too.
type Budget struct {
	Ratio   float64 // retries that each success earns, from 0 to 1
	Reserve int     // the most that can be saved up, and what a host starts with; zero turns the budget off
}

// budget counts what is missing from the reserve, so that its zero value is
// full and a healthy host's successes write nothing.
type budget struct{ spent atomic.Int64 }

const oneRetry = 1 << 20

func (b *budget) spend(o Budget) bool {
	if o.Reserve == 0 {
		return true
	}
	reserve := min(int64(o.Reserve), math.MaxInt32) * oneRetry
	for {
		spent := b.spent.Load()
		if spent+oneRetry > reserve {
			return false
		}
		if b.spent.CompareAndSwap(spent, spent+oneRetry) {
			return true
		}
	}
}

func (b *budget) earn(o Budget) {
	for {
		spent := b.spent.Load()
		if spent == 0 || b.spent.CompareAndSwap(spent, max(0, spent-int64(math.Ceil(o.Ratio*oneRetry)))) {
			return
		}
	}
}

func (b *budget) drawnOn() bool { return b.spent.Load() > 0 }

func (b *budget) refund() { b.earn(Budget{Ratio: 1}) }

// throttledRetryFine is what a retry costs on top if it draws a 429. Against a
// quota that stays spent, retries only take the places of other calls.
const throttledRetryFine = 2

func (b *budget) fine(o Budget) {
	for range throttledRetryFine {
		b.spend(o)
	}
}
