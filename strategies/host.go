package strategies

import (
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"sync/atomic"

	"github.com/steady-http/steady/internal/origin"
	"github.com/steady-http/steady/internal/table"
)

// A host is all that the layers remember about one key.
type host = table.Entry[hostState]

type hostState struct {
	permits hostPermits
	latency latency
	budget  budget
	circuit circuit

	// Made on first use, so that a host pays only for the layers that are on.
	adaptive atomic.Pointer[adaptiveLimit]
	hedging  atomic.Pointer[hedgeTiming]
	throttle atomic.Pointer[throttle]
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

func (s *Stack) appendKey(buf []byte, req *http.Request) []byte {
	if s.config.Key != nil {
		if key := s.config.Key(req); key != "" {
			return append(buf, key...)
		}
	}
	return origin.Append(buf, req.URL)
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
