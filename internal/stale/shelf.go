package stale

import (
	"container/list"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
)

const maxVariants = 8 // for one key

// A Version is a point in a store's history of invalidations.
type Version uint64

// A shelf holds entries up to a number of bytes, and drops the least recently used.
type shelf struct {
	maxBytes int64
	version  atomic.Uint64

	mu        sync.Mutex
	bytes     int64
	resources map[digest]map[digest][]*entry // by URL, then by caller, oldest first
	recency   list.List                      // of *entry, most recently used first
	// outdated holds the latest invalidation by the first byte of the URL's digest,
	// so that a response that was on its way during one is not stored after it.
	outdated [256]Version
}

func (s *shelf) variants(k key) []*entry { return s.resources[k.resource][k.caller] }

func (s *shelf) find(k key, req *http.Request) *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range slices.Backward(s.variants(k)) {
		if e.matches(req) {
			s.recency.MoveToFront(e.place)
			return e
		}
	}
	return nil
}

// add stores the answer to a request that was made at the given version.
func (s *shelf) add(e *entry, asked Version) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outdated[e.resource[0]] > asked {
		return
	}
	variants := s.variants(e.key)
	if i := slices.IndexFunc(variants, func(old *entry) bool { return old.variant == e.variant }); i >= 0 {
		if variants[i].received > e.received {
			return
		}
		s.remove(variants[i])
	} else if len(variants) == maxVariants {
		s.remove(variants[0])
	}
	if s.resources[e.resource] == nil {
		s.resources[e.resource] = map[digest][]*entry{}
	}
	s.resources[e.resource][e.caller] = append(s.variants(e.key), e)
	e.place = s.recency.PushFront(e)
	for s.bytes += e.size; s.bytes > s.maxBytes; {
		s.remove(s.recency.Back().Value.(*entry))
	}
}

// drop removes the entries that could answer req.
func (s *shelf) drop(k key, req *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, e := range slices.Clone(s.variants(k)) {
		if e.matches(req) {
			s.remove(e)
		}
	}
}

// outdate keeps the answers that are now on their way from being stored.
func (s *shelf) outdate(resource digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outdated[resource[0]] = Version(s.version.Add(1))
}

// dropAll removes a URL's entries for every caller.
func (s *shelf) dropAll(resource digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, variants := range s.resources[resource] {
		for _, e := range slices.Clone(variants) {
			s.remove(e)
		}
	}
}

func (s *shelf) remove(e *entry) {
	s.recency.Remove(e.place)
	s.bytes -= e.size
	callers := s.resources[e.resource]
	callers[e.caller] = slices.DeleteFunc(callers[e.caller], func(other *entry) bool { return other == e })
	if len(callers[e.caller]) == 0 {
		delete(callers, e.caller)
	}
	if len(callers) == 0 {
		delete(s.resources, e.resource)
	}
}
