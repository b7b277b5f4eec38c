// Package stale keeps good responses to serve when their host fails, by the
// rules that RFC 9111 and RFC 5861 set for a shared cache.
package stale

import (
	"net/http"
	"time"

	"github.com/steady-http/steady/classify"
)

// A Store is safe for concurrent use.
type Store struct {
	shelf     shelf
	maxAge    time.Duration
	partition func(*http.Request) string // nil if all responses are public
}

// NewStore returns an empty store.
func NewStore(maxBytes int64, maxAge time.Duration, partition func(*http.Request) string) *Store {
	return &Store{shelf: shelf{maxBytes: maxBytes, resources: map[digest]map[digest][]*entry{}}, maxAge: maxAge, partition: partition}
}

// Version is read before a request is sent, for [Store.Observe].
func (s *Store) Version() Version { return Version(s.shelf.version.Load()) }

// keyOf reports false for a request that the store has nothing to do with.
func (s *Store) keyOf(req *http.Request) (_ key, ok bool) {
	if !plainGet(req) {
		return key{}, false
	}
	var partition string
	if s.partition != nil {
		if partition = s.partition(req); partition == "" {
			return key{}, false
		}
	}
	return key{resourceOf(req), callerOf(req, partition)}, true
}

// Observe takes a response that is on its way to the caller. It drops what the
// response outdates, and arranges to store it once its body has been read whole.
func (s *Store) Observe(req *http.Request, resp *http.Response, asked Version) {
	if !classify.SafeMethod(req.Method) && resp.StatusCode < 400 {
		resource := resourceOf(req)
		s.shelf.outdate(resource)
		s.shelf.dropAll(resource)
	}
	k, ok := s.keyOf(req)
	if !ok || noNews(resp.StatusCode) {
		return
	}
	e := newEntry(req, resp, s.partition == nil)
	room := s.shelf.maxBytes / 4
	if e == nil || max(0, resp.ContentLength) > room-e.size {
		// A 404, a 403 or a no-store is news too: the copy is no longer good.
		if resp.StatusCode >= 400 {
			s.shelf.outdate(k.resource)
		}
		s.shelf.drop(k, req)
		return
	}

	e.key = k
	store := func(body []byte) {
		e.body, e.size = body, e.size+int64(cap(body))
		s.shelf.add(e, asked)
	}
	if resp.Body == http.NoBody {
		store(nil)
	} else {
		resp.Body = &recorder{ReadCloser: resp.Body, length: resp.ContentLength, room: room - e.size, done: store}
	}
}

// noNews reports whether a status leaves a stored copy as good as it was.
func noNews(status int) bool {
	return status >= 500 || status == http.StatusNotModified || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

// Serve returns the stored response to req, or nil. The status is that of the
// failure, or zero if there was no response.
func (s *Store) Serve(req *http.Request, status int) *http.Response {
	k, ok := s.keyOf(req)
	if !ok {
		return nil
	}
	e := s.shelf.find(k, req)
	if e == nil {
		return nil
	}
	age := e.currentAge()
	if s.maxAge > 0 && age > s.maxAge || !e.mayReplace(status, parseDirectives(req.Header), age) {
		return nil
	}
	return e.response(age)
}
