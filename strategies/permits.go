package strategies

import (
	"container/heap"
	"math"
	"sync"
	"sync/atomic"
)

// permits counts calls in flight and queues the rest. While nobody waits, a
// permit is two atomic counters and the lock is not touched.
type permits struct {
	_      cacheLine
	inUse  atomic.Int64
	_      cacheLine
	queued atomic.Int64

	mu       sync.Mutex
	line     line
	arrivals uint64
}

// A cacheLine keeps what every call writes away from what every call reads.
type cacheLine [64]byte

type waiter struct {
	limits  *concurrencyStage
	host    *hostState
	granted chan struct{}
	arrival uint64
	in      *line // nil once granted
	index   int
}

func (w *waiter) moveTo(l *line) {
	if w.in != nil {
		heap.Remove(w.in, w.index)
	}
	if w.in = l; l != nil {
		heap.Push(l, w)
	}
}

// A line is a heap by arrival, so that a waiter who stood aside gets its place back.
type line []*waiter

func (l *line) Len() int           { return len(*l) }
func (l *line) Less(i, j int) bool { return (*l)[i].arrival < (*l)[j].arrival }

func (l *line) Swap(i, j int) {
	s := *l
	s[i], s[j] = s[j], s[i]
	s[i].index, s[j].index = i, j
}

func (l *line) Push(w any) {
	w.(*waiter).index = len(*l)
	*l = append(*l, w.(*waiter))
}

func (l *line) Pop() any {
	last := len(*l) - 1
	w := (*l)[last]
	(*l)[last] = nil
	if *l = (*l)[:last]; last == 0 {
		*l = nil // a host does not keep the memory of its longest queue
	}
	return w
}

func unlimitedIfZero(limit int) int {
	if limit == 0 {
		return math.MaxInt
	}
	return limit
}

func increaseBelow(counter *atomic.Int64, limit int) bool {
	for {
		n := counter.Load()
		if n >= int64(limit) {
			return false
		}
		if counter.CompareAndSwap(n, n+1) {
			return true
		}
	}
}

// take reports whether the host has room, and whether a permit was taken.
func (p *permits) take(limits *concurrencyStage, h *hostState) (hostHasRoom, taken bool) {
	hostLimit, _ := limits.hostLimit(h)
	if !increaseBelow(&h.permits, hostLimit) {
		return false, false
	}
	if !increaseBelow(&p.inUse, unlimitedIfZero(limits.Limit)) {
		h.permits.Add(-1)
		return true, false
	}
	return true, true
}

// tryAcquire takes a permit if one is free and no waiter has a better claim.
func (p *permits) tryAcquire(limits *concurrencyStage, h *hostState) bool {
	if p.queued.Load() == 0 {
		if _, taken := p.take(limits, h); taken || p.queued.Load() == 0 {
			return taken
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.grant(h)
	if len(p.line) > 0 || len(h.parked) > 0 {
		return false
	}
	_, taken := p.take(limits, h)
	return taken
}

// enqueue returns nil if the queue is full.
func (p *permits) enqueue(limits *concurrencyStage, h *hostState) *waiter {
	if !increaseBelow(&p.queued, limits.QueueSize) {
		return nil
	}
	w := &waiter{limits: limits, host: h, granted: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.arrivals++
	w.arrival = p.arrivals
	w.moveTo(&p.line)
	p.grant(h) // a release may have come before the queue was seen to be in use
	return w
}

// leave takes a waiter out of the queue, or passes on a permit that came too late.
func (p *permits) leave(w *waiter) {
	p.mu.Lock()
	granted := w.in == nil
	if !granted {
		w.moveTo(nil)
		p.queued.Add(-1)
		p.grant(w.host)
	}
	p.mu.Unlock()
	if granted {
		p.release(w.host)
	}
}

func (p *permits) release(h *hostState) {
	p.inUse.Add(-1)
	if h.permits.Add(-1) == 0 {
		h.backlog.forget()
	}
	if p.queued.Load() > 0 {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.grant(h)
	}
}

// grant hands out free permits, after a change that concerned h. The lock is held.
func (p *permits) grant(h *hostState) {
	p.unpark(h)
	for len(p.line) > 0 {
		w := p.line[0]
		hostHasRoom, taken := p.take(w.limits, w.host)
		switch {
		case taken:
			w.moveTo(nil)
			p.queued.Add(-1)
			close(w.granted)
			p.unpark(w.host)
		case hostHasRoom:
			return
		default:
			w.moveTo(&w.host.parked)
		}
	}
}

// unpark returns the host's first parked waiter to the line, if the host has room.
func (p *permits) unpark(h *hostState) {
	if len(h.parked) == 0 {
		return
	}
	w := h.parked[0]
	if limit, _ := w.limits.hostLimit(h); h.permits.Load() < int64(limit) {
		w.moveTo(&p.line)
	}
}
