package strategies

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/steady-http/steady/internal/clock"
)

// A body in memory up to this size is sent as it is: it cannot block or fail,
// and net/http writes it together with the headers only if it knows its type.
const smallUpload = 64 << 10

// An upload watches a request body for progress, and for faults that are the
// caller's and not the host's.
type upload struct {
	source   io.ReadCloser
	length   int64 // as declared; zero or less if unknown
	sent     int64
	mayBlock bool

	unwatch      func() bool
	lastProgress atomic.Int64 // a clock.Instant
	reading      atomic.Bool
	ended        atomic.Bool
	atFault      atomic.Bool
	closed       atomic.Bool
	cutOff       atomic.Bool // it was closed during a Read
	sourceClosed chan struct{}
}

// copyRequest makes the attempt's request, and watches its body if that needs it.
func (a *attempt) copyRequest(ctx context.Context, req *http.Request, body io.ReadCloser) {
	a.req = *req.WithContext(ctx)
	if needsWatching(body, req.ContentLength) {
		body = a.newUpload(body)
	}
	a.req.Body = body
}

func needsWatching(body io.ReadCloser, declaredLength int64) bool {
	if absent(body) {
		return false
	}
	size, ok := inMemory(body)
	return !ok || size > smallUpload || size != declaredLength
}

// watchResends watches the body that net/http takes from GetBody when
// it resends a request by itself, having closed the first.
func (a *attempt) watchResends() {
	getBody := a.req.GetBody
	if getBody == nil || a.upload() == nil {
		return
	}
	a.req.GetBody = func() (io.ReadCloser, error) {
		body, err := getBody()
		if err != nil || absent(body) || !a.upload().closed.Load() {
			return body, err
		}
		u := a.newUpload(body)
		u.progress()
		return u, nil
	}
}

func (a *attempt) newUpload(source io.ReadCloser) *upload {
	_, held := inMemory(source)
	u := &upload{source: source, length: a.req.ContentLength, mayBlock: !held, sourceClosed: make(chan struct{})}
	// HTTP/1.1 does not return from a cancelled request while a Read is blocked.
	u.unwatch = context.AfterFunc(a.Context, u.abort)
	a.extra().upload.Store(u)
	return u
}

func (u *upload) abort() {
	u.noteStall()
	u.Close()
}

func (u *upload) Read(p []byte) (int, error) {
	// In this order, so that once Close has returned, reading can only end.
	u.reading.Store(true)
	defer u.reading.Store(false)
	if u.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	u.progress() // asking for more means that the last bytes went out
	n, err := u.source.Read(p)
	u.sent += int64(n)

	eof := err == io.EOF
	if eof && u.closed.Load() {
		return n, http.ErrBodyReadAfterClose // or the server would take a part for the whole
	}
	wrongLength := u.length > 0 && (u.sent > u.length || eof && u.sent < u.length)
	if (wrongLength || err != nil && !eof) && !u.closed.Load() {
		u.atFault.Store(true)
	}
	if err != nil {
		u.ended.Store(true)
	}
	if n > 0 || eof {
		u.progress()
	}
	return n, err
}

func (u *upload) progress() { u.lastProgress.Store(int64(clock.Now())) }

// stopWatching comes just before the attempt's context is cancelled. An upload
// that outlasts its response is left for that to close: net/http would not,
// while its Read is blocked.
func (u *upload) stopWatching() {
	if !u.running() {
		u.unwatch()
	}
}

// noteStall blames the source if the attempt is ending while it waits for it.
func (u *upload) noteStall() {
	if u.reading.Load() {
		u.atFault.Store(true)
	}
}

func (u *upload) Close() error {
	if u.closed.Swap(true) {
		return nil
	}
	if u.mayBlock && u.reading.Load() {
		u.cutOff.Store(true)
		go u.closeSource() //nolint:errcheck // it may wait for the Read, as a server's own request body does
		return nil
	}
	return u.closeSource()
}

func (u *upload) closeSource() error {
	defer close(u.sourceClosed)
	return u.source.Close()
}

func (u *upload) running() bool { return u != nil && !u.ended.Load() && !u.closed.Load() }

func hasBody(req *http.Request) bool { return !absent(req.Body) }
func absent(body io.ReadCloser) bool { return body == nil || body == http.NoBody }

var nopCloser = reflect.TypeOf(io.NopCloser(new(bytes.Reader)))

// inMemory recognises the bodies that http.NewRequest can replay by itself.
func inMemory(body io.ReadCloser) (size int64, ok bool) {
	if reflect.TypeOf(body) != nopCloser {
		return 0, false
	}
	switch r := reflect.ValueOf(body).Field(0).Interface().(type) {
	case *bytes.Reader:
		return int64(r.Len()), true
	case *bytes.Buffer:
		return int64(r.Len()), true
	case *strings.Reader:
		return int64(r.Len()), true
	}
	return 0, false
}

// since returns when the host was last given something to answer, in an attempt that began at start.
func (u *upload) since(start clock.Instant) clock.Instant {
	if u == nil {
		return start
	}
	return max(start, clock.Instant(u.lastProgress.Load()))
}
