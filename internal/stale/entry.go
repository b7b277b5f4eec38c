package stale

import (
	"bytes"
	"container/list"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/steady-http/steady/internal/clock"
	"github.com/steady-http/steady/internal/headerlist"
	"github.com/steady-http/steady/internal/headertime"
)

const (
	entryOverhead = 768 // bytes, roughly, beside its headers and body
	fieldOverhead = 64
	// maxVary bounds the work of matching a request, which is done under a lock.
	maxVary = 32

	unlimited time.Duration = -1
)

// An entry is a stored response and the terms on which it may be served.
type entry struct {
	key
	variant      digest
	vary         []string
	header       http.Header
	body         []byte
	uncompressed bool

	received clock.Instant
	age      time.Duration // when it was received
	fresh    time.Duration
	maxStale time.Duration // how long past its freshness it may be served

	size  int64
	place *list.Element
}

// plainGet reports whether a whole stored response can answer req.
func plainGet(req *http.Request) bool {
	return (req.Method == "" || req.Method == http.MethodGet) && (req.Body == nil || req.Body == http.NoBody) &&
		!slices.ContainsFunc([]string{"Range", "If-Match", "If-Unmodified-Since", "Upgrade"}, func(name string) bool {
			return len(values(req.Header, name)) > 0
		})
}

// newEntry returns an entry without key or body, or nil if the response may not
// be stored. A public entry is one that any caller might be given.
func newEntry(req *http.Request, resp *http.Response, public bool) *entry {
	if resp.StatusCode != http.StatusOK {
		return nil
	}
	asked, told := parseDirectives(req.Header), parseDirectives(resp.Header)
	authorized := len(values(req.Header, "Authorization")) > 0 || req.URL.User != nil
	if asked.has("no-store") || told.has("no-store", "no-cache") ||
		public && (told.has("private") || authorized && !told.has("public", "s-maxage", "must-revalidate")) {
		return nil
	}
	vary := varyOf(resp.Header)
	if len(vary) > maxVary || slices.Contains(vary, "*") {
		return nil
	}

	e := &entry{
		vary: vary, variant: variantOf(req, vary), header: http.Header{}, uncompressed: resp.Uncompressed,
		received: clock.Now(), fresh: freshness(told, resp.Header), maxStale: unlimited, size: entryOverhead,
	}
	e.age, _ = headertime.Count(resp.Header.Get("Age"), time.Second)
	if told.has("must-revalidate", "proxy-revalidate", "s-maxage") {
		e.maxStale = 0
	} else if told.has("stale-if-error") {
		e.maxStale = told.seconds("stale-if-error")
	}
	for name, lines := range resp.Header {
		if strings.EqualFold(name, "Set-Cookie") {
			continue // a session that is replayed is the wrong one
		}
		e.header[name] = slices.Clone(lines)
		for _, line := range lines {
			e.size += int64(len(name) + len(line) + fieldOverhead)
		}
	}
	return e
}

func varyOf(header http.Header) (names []string) {
	for _, line := range values(header, "Vary") {
		for name := range headerlist.Split(line, ',') {
			names = append(names, strings.TrimSpace(name))
		}
	}
	if len(header["Content-Encoding"]) > 0 {
		names = append(names, "Accept-Encoding")
	}
	return names
}

func (e *entry) matches(req *http.Request) bool { return e.variant == variantOf(req, e.vary) }

func (e *entry) currentAge() time.Duration { return clock.Now().Add(e.age).Sub(e.received) }

// mayReplace reports whether the directives of both sides let the entry, at the
// given age, stand in for a failure with that status.
func (e *entry) mayReplace(status int, asked directives, age time.Duration) bool {
	if asked.has("no-cache", "no-store") || asked.has("max-age") && age > asked.seconds("max-age") {
		return false
	}
	if age < e.fresh {
		return true
	}
	maxStale := e.maxStale
	if allowed := asked.seconds("stale-if-error"); asked.has("stale-if-error") && (maxStale == unlimited || allowed < maxStale) {
		maxStale = allowed
	}
	return maxStale == unlimited || maxStale > 0 && age-e.fresh <= maxStale && serverError(status)
}

// serverError reports whether stale-if-error covers a failure.
func serverError(status int) bool {
	return status == 0 || status == http.StatusInternalServerError || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout
}

func (e *entry) response(age time.Duration) *http.Response {
	header := e.header.Clone()
	header.Set("Age", strconv.FormatInt(int64(age/time.Second), 10))
	return &http.Response{StatusCode: http.StatusOK, Header: header, Uncompressed: e.uncompressed, Body: io.NopCloser(bytes.NewReader(e.body))}
}
