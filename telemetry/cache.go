package telemetry

import (
	"maps"
	"math"
	"sync"
	"sync/atomic"
)

const unlimited = math.MaxInt

// A cache is a small map that only grows, and is read without a lock.
type cache[K comparable, V any] struct {
	mu      sync.Mutex // orders writers
	entries atomic.Pointer[map[K]V]
}

func (c *cache[K, V]) snapshot() map[K]V {
	if entries := c.entries.Load(); entries != nil {
		return *entries
	}
	return nil
}

func (c *cache[K, V]) len() int { return len(c.snapshot()) }

func (c *cache[K, V]) get(key K) (V, bool) {
	value, ok := c.snapshot()[key]
	return value, ok
}

// put adds an entry unless there are limit already, and reports whether the key is now present.
func (c *cache[K, V]) put(key K, value V, limit int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, ok := c.get(key); ok || c.len() >= limit {
		return ok
	}
	entries := map[K]V{key: value}
	maps.Copy(entries, c.snapshot())
	c.entries.Store(&entries)
	return true
}
