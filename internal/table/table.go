// Package table keeps state per key in bounded memory. Finding a key takes no
// lock and allocates nothing, which neither a guarded map nor sync.Map offers.
package table

import (
	"hash/maphash"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/steady-http/steady/internal/clock"
)

// Worth orders entries for eviction.
type Worth int

// Idle entries go in this order.
const (
	Low Worth = iota
	High
	Pinned // never evicted
)

// evicted is far enough below zero that no number of late users lifts it back.
const evicted = math.MinInt32 / 2

// An Entry is the state of one key. It stays in its table while it has users.
type Entry[V any] struct {
	Key  string
	hash uint64
	next atomic.Pointer[Entry[V]]

	used  atomic.Int64 // a clock.Instant
	Value V
	users atomic.Int32
}

// Retain adds a user to an entry that already has one.
func (e *Entry[V]) Retain() { e.users.Add(1) }

// Reacquire acquires an entry that was kept, unless it has been evicted since.
func (e *Entry[V]) Reacquire(now clock.Instant) bool {
	if e.users.Add(1) < 0 {
		e.users.Add(-1)
		return false
	}
	// A millisecond is exact enough, and spares busy entries the store.
	if int64(now)>>20 != e.used.Load()>>20 {
		e.used.Store(int64(now))
	}
	return true
}

// Release ends one use of the entry.
func (e *Entry[V]) Release() { e.users.Add(-1) }

// Users returns how many hold the entry now.
func (e *Entry[V]) Users() int { return max(0, int(e.users.Load())) }

// A Table is safe for concurrent use.
type Table[V any] struct {
	seed    maphash.Seed
	buckets atomic.Pointer[[]atomic.Pointer[Entry[V]]]
	prepare func(*V)
	worth   func(*V) Worth

	mu      sync.Mutex // guards what follows, and all changes to the chains
	entries []*Entry[V]
}

// New returns an empty table. Both functions run under the table's lock:
// prepare on each new value, worth on each candidate for eviction.
func New[V any](prepare func(*V), worth func(*V) Worth) *Table[V] {
	t := &Table[V]{seed: maphash.MakeSeed(), prepare: prepare, worth: worth}
	t.rechain(8)
	return t
}

// Acquire returns the entry for key, which the caller must release. A table
// that holds limit entries evicts some to add one; zero is no limit. If none
// can go, the entry is a fresh one that is evicted from the start.
func (t *Table[V]) Acquire(key []byte, limit int, now clock.Instant) (e *Entry[V], kept bool) {
	hash := maphash.Bytes(t.seed, key)
	if e = t.use(key, hash, now); e != nil {
		return e, true
	}

	// The search above can miss an entry that is being moved; this one cannot.
	t.mu.Lock()
	defer t.mu.Unlock()
	if e = t.use(key, hash, now); e != nil {
		return e, true
	}
	e = &Entry[V]{Key: string(key), hash: hash}
	e.users.Store(1)
	e.used.Store(int64(now))
	t.prepare(&e.Value)
	if limit > 0 && len(t.entries) >= limit && !t.makeRoom(limit) {
		e.users.Add(evicted)
		return e, false
	}
	t.entries = append(t.entries, e)
	if buckets := *t.buckets.Load(); len(t.entries) > len(buckets) {
		t.rechain(2 * len(buckets))
	} else {
		link(buckets, e)
	}
	return e, true
}

// All returns the entries that the table holds now.
func (t *Table[V]) All() []*Entry[V] {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.entries)
}

func (t *Table[V]) use(key []byte, hash uint64, now clock.Instant) *Entry[V] {
	buckets := *t.buckets.Load()
	for e := buckets[hash&uint64(len(buckets)-1)].Load(); e != nil; e = e.next.Load() {
		if e.hash != hash || e.Key != string(key) {
			continue
		}
		if e.Reacquire(now) {
			return e
		}
		break
	}
	return nil
}

func link[V any](buckets []atomic.Pointer[Entry[V]], e *Entry[V]) {
	head := &buckets[e.hash&uint64(len(buckets)-1)]
	e.next.Store(head.Load())
	head.Store(e)
}

func (t *Table[V]) rechain(size int) {
	buckets := make([]atomic.Pointer[Entry[V]], size)
	for _, e := range t.entries {
		link(buckets, e)
	}
	t.buckets.Store(&buckets)
}

// makeRoom evicts a batch, so that its scan is paid for by many insertions.
func (t *Table[V]) makeRoom(limit int) bool {
	before, target := len(t.entries), limit-max(1, limit/64)
	for _, worth := range []Worth{Low, High} {
		for len(t.entries) > target {
			if !t.evictOlderHalf(worth) {
				break
			}
		}
	}
	if len(t.entries) < before {
		t.rechain(len(*t.buckets.Load()))
	}
	return len(t.entries) < limit
}

// evictOlderHalf drops the idle entries of one worth that were last used no
// later than their average, and reports whether there were any.
func (t *Table[V]) evictOlderHalf(worth Worth) bool {
	var sum, count int64
	for _, e := range t.entries {
		if e.users.Load() == 0 && t.worth(&e.Value) == worth {
			sum += e.used.Load() >> 20
			count++
		}
	}
	if count == 0 {
		return false
	}
	before := len(t.entries)
	t.entries = slices.DeleteFunc(t.entries, func(e *Entry[V]) bool {
		if e.used.Load()>>20 > sum/count || !e.users.CompareAndSwap(0, evicted) {
			return false
		}
		// Only now can its worth no longer change.
		if t.worth(&e.Value) != worth {
			e.users.Add(-evicted)
			return false
		}
		return true
	})
	return len(t.entries) < before
}
