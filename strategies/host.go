package strategies

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/steady-http/steady/internal/clock"
	"github.com/steady-http/steady/internal/origin"
	"github.com/steady-http/steady/internal/table"
)

// A host is all that the layers remember about one key.
type host = table.Entry[hostState]

// What a successful call writes comes last, and so shares one cache line with
// the entry's count of users.
type hostState struct {
	// Made on first use, so that a host pays only for the layers that are on.
	adaptive atomic.Pointer[adaptiveLimit]
	hedging  atomic.Pointer[hedgeTiming]
	throttle atomic.Pointer[throttle]

	// parked are waiters who came to the head of the line while their host was
	// full. They stand aside, so that one slow host does not block the others.
	parked  line // guarded by permits.mu
	backlog backlog
	budget  budget
	circuit circuit
	latency latency
	permits atomic.Int64 // in use
}

func lazily[T any](slot *atomic.Pointer[T]) *T {
	if slot.Load() == nil {
		slot.CompareAndSwap(nil, new(T))
	}
	return slot.Load()
}

const (
	keyBuffer    = 96  // keys that fit are looked up without allocating
	maxKeyLength = 300 // room for any DNS name; a redirect can name a far longer host
)

// A shortcut leads to the first host that a stack called, as its name was spelled.
// Most clients call no other, and so need not build a key and look it up.
type shortcut struct{ first atomic.Pointer[spelledHost] }

type spelledHost struct {
	scheme, name string
	host         *host
}

// take acquires the host, or returns nil and whether to set the shortcut to it.
func (s *shortcut) take(scheme, name string, now clock.Instant) (_ *host, vacant bool) {
	first := s.first.Load()
	same := first != nil && first.name == name && first.scheme == scheme
	if same && first.host.Reacquire(now) {
		return first.host, false
	}
	return nil, first == nil || same
}

// set clones the names, so that the rest of a URL is not kept alive.
func (s *shortcut) set(scheme, name string, h *host) {
	s.first.Store(&spelledHost{strings.Clone(scheme), strings.Clone(name), h})
}

// acquireHost returns the state that governs req, which the caller must release.
func (c *call) acquireHost(req *http.Request) *host {
	s, u := c.stack, req.URL
	if s.config.Key != nil {
		if key := s.config.Key(req); key != "" {
			return c.acquireKey(key)
		}
	}
	h, vacant := s.byOrigin.take(u.Scheme, u.Host, c.now)
	if h == nil {
		var buf [keyBuffer]byte
		if h = c.acquire(s.hosts, origin.Append(buf[:0], u)); vacant {
			s.byOrigin.set(u.Scheme, u.Host, h)
		}
	}
	return h
}

// acquireKey is acquireHost for a key of the user's.
func (c *call) acquireKey(key string) *host {
	s := c.stack
	h, vacant := s.byKey.take("", key, c.now)
	if h == nil {
		var buf [keyBuffer]byte
		if h = c.acquire(s.hosts, append(buf[:0], key...)); vacant {
			s.byKey.set("", key, h)
		}
	}
	return h
}

// shorten keeps long keys apart without keeping them whole.
func shorten(key []byte) []byte {
	if len(key) <= maxKeyLength {
		return key
	}
	sum := sha256.Sum256(key)
	return hex.AppendEncode(append(key[:200:200], "..."...), sum[:16])
}

// acquire returns the state of a key, which the caller must release.
func (c *call) acquire(from *Breakers, key []byte) *host {
	h, kept := from.table.Acquire(shorten(key), from.config.Load().MaxKeys, c.now)
	if !kept {
		c.emit(Event{Kind: EventUntracked, Key: h.Key})
	}
	return h
}
