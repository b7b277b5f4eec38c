package strategies

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"strings"
	"sync/atomic"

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

// A firstHost is the first host that a stack called, as its URL was spelled.
// Most clients call no other, and so need not build a key and look it up.
type firstHost struct {
	scheme, name string
	host         *host
}

// acquireHost returns the state that governs req, which the caller must release.
func (c *call) acquireHost(req *http.Request) *host {
	var buf [keyBuffer]byte
	s, u := c.stack, req.URL
	if s.config.Key != nil {
		if key := s.config.Key(req); key != "" {
			return c.acquire(s.hosts, append(buf[:0], key...))
		}
	}
	first := s.firstHost.Load()
	same := first != nil && first.name == u.Host && first.scheme == u.Scheme
	if same && first.host.Reacquire(c.now) {
		return first.host
	}
	h := c.acquire(s.hosts, origin.Append(buf[:0], u))
	if first == nil || same {
		// Clones, so that the rest of the URL is not kept alive.
		s.firstHost.Store(&firstHost{strings.Clone(u.Scheme), strings.Clone(u.Host), h})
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
