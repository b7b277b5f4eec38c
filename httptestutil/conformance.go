package httptestutil

import (
	"context"
	"io"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// TestLayer checks that the transports made by wrap keep the promises that any
// [http.RoundTripper] in front of another one owes to its callers:
//
//   - The caller's request is not changed, and [http.NoBody] stays no body.
//   - The request body, and each copy from GetBody, is closed on every path.
//   - Bodies are streamed and arrive intact, with their trailers, both ways.
//   - There is a response or an error, never both, and the errors of the
//     transport beneath match with [errors.Is], unless a response replaces them.
//   - Response.Request carries the caller's context.
//   - A response body outlives RoundTrip, and Close unblocks its Read.
//   - Cancellation ends a call or a Read within 100 ms.
//   - An upgraded body keeps Write and CloseWrite.
//   - Every response that the layer drops is closed.
//   - CloseIdleConnections reaches the transport beneath.
//   - Concurrent calls do not mix; run with -race to make the most of that.
//   - No goroutine is left a minute after the last call.
//
// Each is a subtest, over HTTP/1.1 and HTTP/2, in a [testing/synctest] bubble
// of its own, so t must not be in one. wrap is called once in each bubble and
// has to make the layer's state there.
//
// The layer may retry, wait, hedge, time out, and refuse calls after failures.
// It must let 16 simultaneous calls through to a healthy server, and allow each
// at least 10 ms.
func TestLayer(t *testing.T, wrap func(next http.RoundTripper) http.RoundTripper) {
	t.Helper()
	testLayer(t, wrap, time.Minute)
}

func testLayer(t *testing.T, wrap func(http.RoundTripper) http.RoundTripper, realLimit time.Duration) {
	for _, cfg := range []Config{{InMemory: true}, {InMemory: true, HTTP2: true}} {
		t.Run(cfg.String(), func(t *testing.T) {
			for _, promise := range promises {
				if promise.http1Only && cfg.HTTP2 {
					continue
				}
				t.Run(promise.name, func(t *testing.T) {
					inBubble(t, realLimit, func(t *testing.T) { promise.check(newRig(t, cfg, wrap)) })
				})
			}
		})
	}
}

// inBubble turns the two ways in which a layer can wreck a bubble into plain
// failures: goroutines blocked for good, at which synctest panics, and a wait
// for a mutex, which stops the fake clock.
func inBubble(t *testing.T, realLimit time.Duration, test func(*testing.T)) {
	ended := make(chan any, 1)
	go func() {
		defer func() { ended <- recover() }()
		synctest.Test(t, test)
	}()
	select {
	case deadlock := <-ended:
		if deadlock != nil {
			t.Errorf("goroutines are left (%v):\n\n%s", deadlock, bubbleStacks())
		}
	case <-time.After(realLimit):
		t.Errorf("stuck for %v of real time; is a mutex held across a wait?\n\n%s", realLimit, bubbleStacks())
	}
}

func bubbleStacks() string {
	all := make([]byte, 1<<20)
	all = all[:runtime.Stack(all, true)]
	var stacks []string
	for stack := range strings.SplitSeq(string(all), "\n\n") {
		if strings.Contains(stack, "synctest bubble") {
			stacks = append(stacks, stack)
		}
	}
	return strings.Join(stacks, "\n\n")
}

// rig is a layer under test, with a server and a watched transport beneath it.
type rig struct {
	*testing.T
	ctx    context.Context // the caller's
	cancel context.CancelFunc
	server *Server
	layer  http.RoundTripper

	// send is the transport beneath the layer. A check may replace it before
	// its first call.
	send       RoundTripFunc
	idleClosed atomic.Bool
	openBodies atomic.Int64 // of requests
}

type callerKey struct{}

func newRig(t *testing.T, cfg Config, wrap func(http.RoundTripper) http.RoundTripper) *rig {
	r := &rig{T: t, server: NewServer(cfg)}
	r.ctx, r.cancel = context.WithCancel(context.WithValue(context.Background(), callerKey{}, r))
	r.send = r.server.Transport().RoundTrip

	watchdog := time.AfterFunc(24*time.Hour, func() {
		t.Error("still waiting after a day of fake time")
		r.cancel()
		r.server.Close()
	})
	// Cleanups run last to first: settle, look for open bodies, close the server.
	t.Cleanup(func() {
		watchdog.Stop()
		// Cancelling hides goroutines that wait for the caller's context, so it
		// serves only to keep a failure from being reported as a leak as well.
		if t.Failed() {
			r.cancel()
		}
		r.server.Close()
	})
	base := CheckBodies(t, rigBase{r})
	t.Cleanup(func() {
		settle()
		if open := r.openBodies.Load(); open > 0 {
			t.Errorf("request bodies never closed: %d", open)
		}
	})
	r.layer = wrap(base)
	return r
}

// settle lets what a layer does in the background come to its end.
func settle() { time.Sleep(time.Minute) }

type rigBase struct{ rig *rig }

func (b rigBase) RoundTrip(req *http.Request) (*http.Response, error) { return b.rig.send(req) }
func (b rigBase) CloseIdleConnections()                               { b.rig.idleClosed.Store(true) }

// request returns a request whose body, if any, can be sent once and must be closed.
func (r *rig) request(method string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(r.ctx, method, r.server.URL+"/path?key=value", nil)
	r.must(err, "NewRequest")
	if body != nil {
		req.Body = r.requestBody(body)
	}
	return req
}

// repeatable returns a request that a cautious layer may still send twice.
func (r *rig) repeatable(body string) *http.Request {
	req := r.request(http.MethodGet, strings.NewReader(body))
	req.ContentLength = int64(len(body))
	req.GetBody = func() (io.ReadCloser, error) { return r.requestBody(strings.NewReader(body)), nil }
	return req
}

func (r *rig) requestBody(content io.Reader) io.ReadCloser {
	r.openBodies.Add(1)
	return &requestBody{content: content, open: &r.openBodies}
}

// requestBody is spent once it is closed, like a file.
type requestBody struct {
	content io.Reader
	open    *atomic.Int64
	closed  atomic.Bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	return b.content.Read(p)
}

func (b *requestBody) Close() error {
	if !b.closed.Swap(true) {
		b.open.Add(-1)
	}
	return nil
}

// roundTrip calls the layer and checks the shape of its result.
func (r *rig) roundTrip(req *http.Request) (*http.Response, error) {
	r.Helper()
	resp, err := r.layer.RoundTrip(req)
	switch {
	case resp != nil && err != nil:
		r.Errorf("got both a response and an error: %v", err)
		return nil, err
	case resp == nil && err == nil:
		r.Error("got neither a response nor an error")
		return nil, errMalformed
	case resp != nil && resp.Body == nil:
		r.Error("got a response with a nil Body")
		return nil, errMalformed
	}
	return resp, err
}

// try makes a call that may end either way, and returns its error.
func (r *rig) try(req *http.Request) error {
	r.Helper()
	resp, err := r.roundTrip(req)
	if err == nil {
		resp.Body.Close()
	}
	return err
}

// succeed makes a call that must return a response.
func (r *rig) succeed(req *http.Request) *http.Response {
	r.Helper()
	resp, err := r.roundTrip(req)
	r.must(err, "RoundTrip")
	r.Cleanup(func() { resp.Body.Close() })
	return resp
}

// expect reads the next bytes of body.
func (r *rig) expect(body io.Reader, want string) {
	r.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(body, got)
	r.must(err, "reading the response body")
	if string(got) != want {
		r.Fatalf("the response body has %q, want %q", got, want)
	}
}

// expectRest reads body to its end. It is safe on any goroutine.
func (r *rig) expectRest(body io.Reader, want string) {
	r.Helper()
	if got, err := io.ReadAll(body); err != nil || string(got) != want {
		r.Errorf("the response body has %.40q (%d bytes, error %v), want %.40q (%d bytes)", got, len(got), err, want, len(want))
	}
}

func (r *rig) must(err error, what string) {
	r.Helper()
	if err != nil {
		r.Fatalf("%s: %v", what, err)
	}
}

// interrupt calls stop while wait is blocked, and checks that wait then returns.
func (r *rig) interrupt(stop func(), wait func() error) error {
	r.Helper()
	const after, promptly = time.Millisecond, 100 * time.Millisecond
	start := time.Now()
	time.AfterFunc(after, stop)
	err := wait()
	if late := time.Since(start) - after; late > promptly {
		r.Errorf("returned %v after it was told to stop, want at most %v", late, promptly)
	}
	return err
}
