package strategies

import (
	"io"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steady-http/steady/internal/clock"
)

// watchedBody is the part of an attempt that concerns its response body.
type watchedBody struct {
	source     io.ReadCloser
	closed     atomic.Pointer[closing] // nil while the source is open
	stream     bool
	atEOF      bool
	unreported bool // the caller has it, and no timeout has been reported
}

// A closing is the one Close of a source. If done is set, later ones wait for it.
type closing struct{ done chan struct{} }

var unawaited closing

func (b *watchedBody) closeSource() error {
	if b.closed.CompareAndSwap(nil, &unawaited) {
		return b.source.Close()
	}
	if done := b.closed.Load().done; done != nil {
		<-done
	}
	return nil
}

// expire closes the source for a timeout. If the caller has the body, its own
// Close returns only after this one; a call that is still under way does not wait.
func (b *watchedBody) expire(callerHasIt bool) {
	first := &unawaited
	if callerHasIt {
		first = &closing{make(chan struct{})}
		defer close(first.done)
	}
	if b.closed.CompareAndSwap(nil, first) {
		b.source.Close()
	}
}

// responseBody is an attempt seen as the body that the caller reads. It bounds
// each Read, and releases the attempt when the body ends.
type responseBody attempt

// watchBody puts the attempt in charge of the body. It reports false if the
// body does not depend on the attempt, which can then be released at once.
func (a *attempt) watchBody(resp *http.Response, streamIdle time.Duration) bool {
	if a.alarm == nil || upgraded(resp) || bodyless(resp) && !a.upload().running() && !owesBody(&a.req, resp) {
		return false
	}
	stream := streams(resp) || a.req.Method == http.MethodConnect
	a.body.source, a.body.stream = resp.Body, stream
	if stream {
		a.idle.state.Store(unwatched) // any glance was planned for the other limit
		a.idle.limit = streamIdle
	}
	// In place, because net/http sets trailers on the Response that it made.
	resp.Body = (*responseBody)(a)
	return true
}

func (b *responseBody) Read(p []byte) (int, error) {
	a := (*attempt)(b)
	if a.body.atEOF {
		return 0, io.EOF
	}
	if a.idle.limit > 0 && !a.idle.beginRead() {
		now := clock.Now()
		a.alarm.Advance(a.idle.wake(now), now)
	}
	n, err := a.body.source.Read(p)
	// A source that a timeout has closed may call that its end.
	a.body.atEOF = err == io.EOF && a.step.Load() <= released //nolint:errorlint // readers return EOF bare
	// A server may answer in full and go on reading the upload.
	if err == nil || a.body.atEOF && a.upload().running() {
		a.idle.endRead()
		return n, err
	}

	a.release()
	if a.body.atEOF {
		return n, err
	}
	if timeout := a.bodyTimeout(); timeout != nil {
		err = timeout // HTTP/2 would call it a cancellation
		if a.body.unreported {
			a.body.unreported = false
			a.reportBodyTimeout(timeout)
		}
	}
	return n, err
}

func (b *responseBody) Close() error {
	// Cancelling first would cost an HTTP/1.1 connection that Close can save.
	err := b.body.closeSource()
	(*attempt)(b).release()
	return err
}

func upgraded(resp *http.Response) bool { return resp.StatusCode == http.StatusSwitchingProtocols }

// bodyless reports whether the body is http.NoBody or, as with HTTP/2, another
// value of no size. Such a body holds no connection, and is often left unclosed.
func bodyless(resp *http.Response) bool { return reflect.TypeOf(resp.Body).Size() == 0 }

// owesBody reports whether the headers promise bytes. HTTP/2 gives a response
// that ends without them a body of no size, whose Read fails.
func owesBody(req *http.Request, resp *http.Response) bool {
	return resp.ContentLength > 0 && req.Method != http.MethodHead && resp.Body != http.NoBody &&
		resp.StatusCode != http.StatusNotModified && resp.StatusCode != http.StatusNoContent
}

// streams reports whether a body may rightly be silent for long.
func streams(resp *http.Response) bool {
	return hasType(resp, "text/event-stream", "application/grpc", "application/connect+")
}

func hasType(resp *http.Response, prefixes ...string) bool {
	for _, value := range resp.Header["Content-Type"] {
		for _, prefix := range prefixes {
			if len(value) >= len(prefix) && strings.EqualFold(value[:len(prefix)], prefix) {
				return true
			}
		}
	}
	return false
}

// afterBody runs done once, when the body has been read to its end, has failed
// or is closed. If there is no body to wait for, it runs it now.
func afterBody(resp *http.Response, done func()) {
	if resp == nil || upgraded(resp) || bodyless(resp) {
		done()
		return
	}
	resp.Body = &notifyingBody{ReadCloser: resp.Body, done: done}
}

type notifyingBody struct {
	io.ReadCloser
	once sync.Once
	done func()
}

func (b *notifyingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil {
		b.once.Do(b.done)
	}
	return n, err
}

func (b *notifyingBody) Close() error {
	defer b.once.Do(b.done)
	return b.ReadCloser.Close()
}

func closeBody(body io.Closer) {
	if body != nil {
		body.Close()
	}
}

func closeResponse(resp *http.Response) {
	if resp != nil {
		closeBody(resp.Body)
	}
}
