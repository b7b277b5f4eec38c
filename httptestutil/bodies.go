package httptestutil

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"testing"
)

// CheckBodies returns a transport that sends requests through base and, when t
// cleans up, fails it for each response body that was never closed. It then
// closes them, so that they leave no goroutine behind.
//
// Beneath a layer, it also sees the responses that the layer drops. Trailers,
// CloseIdleConnections, and Write and CloseWrite of an upgraded body keep
// working. [http.NoBody] holds nothing open and is passed on as it is.
func CheckBodies(t testing.TB, base http.RoundTripper) http.RoundTripper {
	t.Helper()
	bodies := &openBodies{}
	t.Cleanup(func() {
		t.Helper()
		for _, name := range bodies.closeAll() {
			t.Errorf("httptestutil: the body of %s was never closed", name)
		}
	})
	return bodies.watch(base)
}

// openBodies holds the response bodies that have not been closed yet.
type openBodies struct {
	mu        sync.Mutex
	responses int
	open      map[*watchedBody]struct{}
}

func (o *openBodies) watch(base http.RoundTripper) http.RoundTripper {
	return &layer{next: base, RoundTripFunc: func(req *http.Request) (*http.Response, error) {
		resp, err := base.RoundTrip(req)
		if resp != nil && resp.Body != nil && resp.Body != http.NoBody {
			// In place, because net/http puts trailers on this very Response.
			resp.Body = keepWriter(o.add(req, resp), resp.Body)
		}
		return resp, err
	}}
}

func (o *openBodies) add(req *http.Request, resp *http.Response) *watchedBody {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.open == nil {
		o.open = make(map[*watchedBody]struct{})
	}
	o.responses++
	body := &watchedBody{
		ReadCloser: resp.Body,
		owner:      o,
		name:       fmt.Sprintf("response %d (%s, status %d)", o.responses, req.Method, resp.StatusCode),
	}
	o.open[body] = struct{}{}
	return body
}

// closeAll closes the bodies that are still open and returns their names.
func (o *openBodies) closeAll() []string {
	o.mu.Lock()
	open := o.open
	o.open = nil
	o.mu.Unlock()

	var names []string
	for body := range open {
		names = append(names, body.name)
		body.Close()
	}
	return names
}

type watchedBody struct {
	io.ReadCloser
	owner *openBodies
	name  string
}

func (b *watchedBody) Close() error {
	b.owner.mu.Lock()
	delete(b.owner.open, b)
	b.owner.mu.Unlock()
	return b.ReadCloser.Close()
}

type halfClosingWriter interface {
	io.Writer
	CloseWrite() error
}

// keepWriter gives wrapper the Write and CloseWrite that original has.
func keepWriter(wrapper, original io.ReadCloser) io.ReadCloser {
	switch writer := original.(type) {
	case halfClosingWriter:
		return struct {
			io.ReadCloser
			halfClosingWriter
		}{wrapper, writer}
	case io.Writer:
		return struct {
			io.ReadCloser
			io.Writer
		}{wrapper, writer}
	}
	return wrapper
}
