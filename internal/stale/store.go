// Package stale keeps good responses to serve when their host fails, by the
// rules that RFC 9111 and RFC 5861 set for a shared cache.
package stale

import (
	"bytes"
	"container/list"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
	"github.com/steady-http/steady/internal/headerlist"
	"github.com/steady-http/steady/internal/headertime"
	"github.com/steady-http/steady/internal/origin"
)

const (
	entryOverhead = 768 // bytes, roughly, beside its headers and body
	maxVariants   = 8   // for one URL and one caller
)

// A Store is safe for concurrent use.
type Store struct {
	maxBytes  int64
	maxAge    time.Duration
	partition func(*http.Request) string // nil if all responses are public

	mu        sync.Mutex
	bytes     int64
	resources map[digest]map[digest][]*entry // by URL, then by caller, oldest first
	recency   list.List                      // of *entry, most recently used first
	// writes counts invalidations by the first byte of the URL's digest, so that a
	// body that was being read during one is not stored after it.
	writes [256]uint64
}

// A digest stands for text that may be long or secret.
type digest [sha256.Size]byte

func digestOf(parts ...string) digest {
	buf := make([]byte, 0, 256)
	for _, part := range parts {
		buf = append(binary.AppendUvarint(buf, uint64(len(part))), part...)
	}
	return sha256.Sum256(buf)
}

type entry struct {
	resource, caller, variant digest
	vary                      []string
	header                    http.Header
	body                      []byte
	uncompressed              bool

	received clock.Instant
	age      time.Duration // when it was received
	fresh    time.Duration
	maxStale time.Duration // how long past its freshness it may be served; negative if no limit

	size  int64
	place *list.Element
}

// NewStore returns an empty store.
func NewStore(maxBytes int64, maxAge time.Duration, partition func(*http.Request) string) *Store {
	return &Store{maxBytes: maxBytes, maxAge: maxAge, partition: partition, resources: map[digest]map[digest][]*entry{}}
}

func resourceOf(req *http.Request) digest {
	host := req.Host
	if host == req.URL.Host {
		host = ""
	}
	return digestOf(origin.Of(req.URL), host, req.URL.RequestURI())
}

// callerOf tells callers apart by their partition and by the credentials in sight.
func (s *Store) callerOf(req *http.Request) (caller digest, ok bool) {
	var partition string
	if s.partition != nil {
		if partition = s.partition(req); partition == "" {
			return caller, false
		}
	}
	return digestOf(partition, req.URL.User.String(), joined(req.Header, "Authorization"), joined(req.Header, "Cookie")), true
}

func joined(header http.Header, name string) string {
	values := header[name]
	return strconv.Itoa(len(values)) + strings.Join(values, "\n") // so that absent differs from empty
}

func variantOf(req *http.Request, vary []string) digest {
	values := make([]string, len(vary))
	for i, name := range vary {
		values[i] = joined(req.Header, name)
	}
	return digestOf(values...)
}

func plainGet(req *http.Request) bool {
	return (req.Method == "" || req.Method == http.MethodGet) && (req.Body == nil || req.Body == http.NoBody) &&
		len(req.Header["Range"])+len(req.Header["If-Match"])+len(req.Header["If-Unmodified-Since"])+len(req.Header["Upgrade"]) == 0
}

// Observe takes a response that is on its way to the caller. It drops what the
// response outdates, and arranges to store it once its body has been read whole.
func (s *Store) Observe(req *http.Request, resp *http.Response) {
	if !classify.SafeMethod(req.Method) {
		if resp.StatusCode < 400 {
			s.invalidate(resourceOf(req))
		}
		return
	}
	caller, ok := s.callerOf(req)
	if !ok || !plainGet(req) || resp.StatusCode == http.StatusNotModified || resp.StatusCode == http.StatusTooManyRequests {
		return
	}
	resource := resourceOf(req)
	e := s.describe(req, resp)
	s.mu.Lock()
	writes := s.writes[resource[0]]
	if e == nil {
		// A 404, a 403 or a no-store is news too: the copy is no longer good.
		if old := s.find(resource, caller, req); old != nil {
			s.remove(old)
		}
	}
	s.mu.Unlock()
	if e == nil {
		return
	}
	e.resource, e.caller = resource, caller
	r := &recorder{ReadCloser: resp.Body, length: resp.ContentLength, room: s.maxBytes/4 - e.size, done: func(body []byte) {
		e.body, e.size = body, e.size+int64(cap(body))
		s.add(e, writes)
	}}
	if resp.Body == http.NoBody {
		r.done(nil)
		return
	}
	resp.Body = r
}

// describe returns an entry without a body, or nil if the response may not be stored.
func (s *Store) describe(req *http.Request, resp *http.Response) *entry {
	asked, told := parseDirectives(req.Header), parseDirectives(resp.Header)
	authorized := len(req.Header["Authorization"]) > 0 || req.URL.User != nil
	if resp.StatusCode != http.StatusOK || asked.has("no-store") || told.has("no-store", "no-cache") ||
		s.partition == nil && (told.has("private") || authorized && !told.has("public", "s-maxage", "must-revalidate")) {
		return nil
	}
	e := &entry{header: resp.Header.Clone(), uncompressed: resp.Uncompressed, received: clock.Now(), fresh: freshness(told, resp.Header), maxStale: -1, size: entryOverhead}
	for _, line := range resp.Header["Vary"] {
		for name := range headerlist.Split(line, ',') {
			e.vary = append(e.vary, http.CanonicalHeaderKey(strings.TrimSpace(name)))
		}
	}
	if slices.Contains(e.vary, "*") {
		return nil
	}
	if len(resp.Header["Content-Encoding"]) > 0 {
		e.vary = append(e.vary, "Accept-Encoding")
	}
	e.variant = variantOf(req, e.vary)
	e.age, _ = headertime.Count(resp.Header.Get("Age"), time.Second)
	if told.has("must-revalidate", "proxy-revalidate", "s-maxage") {
		e.maxStale = 0
	} else if told.has("stale-if-error") {
		e.maxStale = told.seconds("stale-if-error")
	}
	delete(e.header, "Set-Cookie") // a session that is replayed is the wrong one
	for name, values := range e.header {
		for _, value := range values {
			e.size += int64(len(name) + len(value) + 64)
		}
	}
	if e.size+max(0, resp.ContentLength) > s.maxBytes/4 {
		return nil
	}
	return e
}

// Serve returns the stored response to req, or nil. The status is that of the
// failure, or zero if there was no response.
func (s *Store) Serve(req *http.Request, status int) *http.Response {
	asked := parseDirectives(req.Header)
	caller, ok := s.callerOf(req)
	if !ok || !plainGet(req) || asked.has("no-cache", "no-store") {
		return nil
	}
	resource := resourceOf(req)
	s.mu.Lock()
	e := s.find(resource, caller, req)
	if e != nil {
		s.recency.MoveToFront(e.place)
	}
	s.mu.Unlock()
	if e == nil {
		return nil
	}

	age := clock.Now().Add(e.age).Sub(e.received)
	stale := age - e.fresh
	if s.maxAge > 0 && age > s.maxAge || asked.has("max-age") && age > asked.seconds("max-age") {
		return nil
	}
	if stale >= 0 {
		limited := e.maxStale >= 0 || asked.has("stale-if-error")
		if e.maxStale == 0 || e.maxStale > 0 && stale > e.maxStale ||
			asked.has("stale-if-error") && stale > asked.seconds("stale-if-error") || limited && !serverError(status) {
			return nil
		}
	}
	header := e.header.Clone()
	if header == nil {
		header = http.Header{}
	}
	header.Set("Age", strconv.FormatInt(int64(age/time.Second), 10))
	return &http.Response{StatusCode: http.StatusOK, Header: header, Uncompressed: e.uncompressed, Body: io.NopCloser(bytes.NewReader(e.body))}
}

// serverError reports whether stale-if-error covers a failure.
func serverError(status int) bool {
	return status == 0 || status == http.StatusInternalServerError || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

func (s *Store) find(resource, caller digest, req *http.Request) *entry {
	for _, e := range slices.Backward(s.resources[resource][caller]) {
		if e.variant == variantOf(req, e.vary) {
			return e
		}
	}
	return nil
}

func (s *Store) add(e *entry, writes uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writes[e.resource[0]] != writes {
		return
	}
	variants := s.resources[e.resource][e.caller]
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
	s.resources[e.resource][e.caller] = append(s.resources[e.resource][e.caller], e)
	e.place = s.recency.PushFront(e)
	for s.bytes += e.size; s.bytes > s.maxBytes; {
		s.remove(s.recency.Back().Value.(*entry))
	}
}

func (s *Store) invalidate(resource digest) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes[resource[0]]++
	for _, variants := range s.resources[resource] {
		for _, e := range slices.Clone(variants) {
			s.remove(e)
		}
	}
}

func (s *Store) remove(e *entry) {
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
