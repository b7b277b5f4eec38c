package httptestutil

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"
)

// promises are the subtests of TestLayer. In all of them the rig also checks
// the shape of each result, and that no body or goroutine is left.
var promises = []struct {
	name      string
	check     func(*rig)
	http1Only bool
}{
	{name: "RequestUnchanged", check: checkRequestUnchanged},
	{name: "NoBodyKept", check: checkNoBodyKept},
	{name: "RequestBodyClosedOnSuccess", check: checkClosedOnSuccess},
	{name: "RequestBodyClosedOnError", check: checkClosedOnError},
	{name: "RequestBodyClosedWhenCancelled", check: checkClosedWhenCancelled},
	{name: "BodiesIntact", check: checkBodiesIntact},
	{name: "RequestStreamed", check: checkRequestStreamed},
	{name: "ResponseStreamed", check: checkResponseStreamed},
	{name: "RequestTrailers", check: checkRequestTrailers},
	{name: "ResponseTrailers", check: checkResponseTrailers},
	{name: "BaseErrorMatches", check: checkBaseErrorMatches},
	{name: "CallersContext", check: checkCallersContext},
	{name: "BodyOutlivesRoundTrip", check: checkBodyOutlivesRoundTrip},
	{name: "CloseUnblocksRead", check: checkCloseUnblocksRead},
	{name: "CancelEndsCall", check: checkCancelEndsCall},
	{name: "CancelEndsWait", check: checkCancelEndsWait},
	{name: "CancelEndsRead", check: checkCancelEndsRead},
	{name: "UpgradeWritable", check: checkUpgradeWritable, http1Only: true},
	{name: "FailedResponsesClosed", check: checkFailedResponsesClosed},
	{name: "LateResponsesClosed", check: checkLateResponsesClosed},
	{name: "CloseIdleConnections", check: checkCloseIdleConnections},
	{name: "Concurrent", check: checkConcurrent},
}

// manyFailures is enough to open a usual breaker, so that refusals are tried too.
const manyFailures = 30

var (
	errBase      = errors.New("the transport beneath failed")
	errMalformed = errors.New("malformed result")
)

func checkRequestUnchanged(r *rig) {
	r.server.Script(Status(http.StatusServiceUnavailable), Status(http.StatusOK))
	req := r.repeatable("upload")
	req.Header.Set("X-Caller", "value")
	before := req.Clone(req.Context())
	compare := func(when string) {
		for field, same := range map[string]bool{
			"Method":        req.Method == before.Method,
			"URL":           *req.URL == *before.URL,
			"Host":          req.Host == before.Host,
			"Header":        reflect.DeepEqual(req.Header, before.Header),
			"Trailer":       reflect.DeepEqual(req.Trailer, before.Trailer),
			"Body":          req.Body == before.Body,
			"GetBody":       reflect.ValueOf(req.GetBody).Pointer() == reflect.ValueOf(before.GetBody).Pointer(),
			"ContentLength": req.ContentLength == before.ContentLength,
			"Close":         req.Close == before.Close,
			"context":       req.Context() == before.Context(),
		} {
			if !same {
				r.Errorf("the request's %s was changed %s", field, when)
			}
		}
	}
	send := r.send
	r.send = func(sent *http.Request) (*http.Response, error) {
		compare("during the call")
		return send(sent)
	}
	_ = r.try(req)
	compare("by the call")
}

func checkNoBodyKept(r *rig) {
	send := r.send
	r.send = func(req *http.Request) (*http.Response, error) {
		if req.Body != nil && req.Body != http.NoBody {
			r.Errorf("a request with no body was given a %T, which makes its length unknown", req.Body)
		}
		return send(req)
	}
	for _, body := range []io.ReadCloser{nil, http.NoBody} {
		req := r.request(http.MethodPost, nil)
		req.Body = body
		r.must(r.try(req), "RoundTrip")
	}
}

func checkClosedOnSuccess(r *rig) {
	r.must(r.try(r.request(http.MethodPost, strings.NewReader("upload"))), "RoundTrip")
	r.must(r.try(r.repeatable("upload")), "RoundTrip")
}

func checkClosedOnError(r *rig) {
	r.send = failToSend
	for range manyFailures {
		_ = r.try(r.repeatable("upload"))
		_ = r.try(r.request(http.MethodPost, strings.NewReader("upload")))
	}
}

func checkClosedWhenCancelled(r *rig) {
	r.cancel()
	r.expectCancelled(r.try(r.request(http.MethodPost, strings.NewReader("upload"))))
	r.expectCancelled(r.try(r.repeatable("upload")))
}

func checkBodiesIntact(r *rig) {
	// Larger than any buffer on the way, and no part of it is like another.
	var content []byte
	for i := 0; len(content) < 2*pipeCapacity; i++ {
		content = strconv.AppendInt(content, int64(i), 10)
	}
	r.server.Script(echo())
	r.expectRest(r.succeed(r.request(http.MethodPost, strings.NewReader(string(content)))).Body, string(content))

	// Whether or not the layer tries again, what it returns must be whole.
	r.server.Script(Status(http.StatusServiceUnavailable), echo())
	resp := r.succeed(r.repeatable(string(content)))
	switch {
	case resp.Header.Get(echoHeader) != "":
		r.expectRest(resp.Body, string(content))
	case resp.StatusCode == http.StatusServiceUnavailable:
		r.expectRest(resp.Body, statusBody(resp.StatusCode))
	}
}

func checkRequestStreamed(r *rig) {
	arrived := make(chan struct{})
	markArrived := sync.OnceFunc(func() { close(arrived) })
	r.server.Script(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		_, _ = io.CopyN(io.Discard, req.Body, int64(len("first")))
		markArrived()
		echo().ServeHTTP(w, req)
	}))
	body := io.MultiReader(
		strings.NewReader("first"),
		onRead(func() { r.awaitFirstPart(arrived, "request") }),
		strings.NewReader("second"),
	)
	r.expectRest(r.succeed(r.request(http.MethodPost, body)).Body, "second")
}

func checkResponseStreamed(r *rig) {
	arrived := make(chan struct{})
	r.server.Script(twoParts(func() { r.awaitFirstPart(arrived, "response") }))
	resp := r.succeed(r.request(http.MethodGet, nil))
	r.expect(resp.Body, "first")
	close(arrived)
	r.expectRest(resp.Body, "second")
}

func checkRequestTrailers(r *rig) {
	r.server.Script(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		drain(req)
		fmt.Fprintf(w, "trailer %q", req.Trailer.Get("Checksum"))
	}))
	// Callers fill in a trailer while the body is read, which a clone misses.
	trailer := http.Header{"Checksum": nil}
	req := r.request(http.MethodPost, io.MultiReader(
		strings.NewReader("upload"),
		onRead(func() { trailer.Set("Checksum", "late") }),
	))
	req.Trailer = trailer
	r.expectRest(r.succeed(req).Body, `trailer "late"`)
}

func checkResponseTrailers(r *rig) {
	// An undeclared trailer lands on the original Response, which a copy misses.
	r.server.Script(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		twoParts(func() {}).ServeHTTP(w, req)
		w.Header().Set(http.TrailerPrefix+"Checksum", "late")
	}))
	resp := r.succeed(r.request(http.MethodGet, nil))
	r.expectRest(resp.Body, "firstsecond")
	if got := resp.Trailer.Get("Checksum"); got != "late" {
		r.Errorf("the response's trailer is %q, want %q", got, "late")
	}
}

func checkBaseErrorMatches(r *rig) {
	r.send = failToSend
	if err := r.try(r.request(http.MethodGet, nil)); err != nil && !errors.Is(err, errBase) {
		r.Errorf("errors.Is does not find the error of the transport beneath in %q", err)
	}
}

func checkCallersContext(r *rig) {
	send := r.send
	r.send = func(req *http.Request) (*http.Response, error) {
		if req.Context().Value(callerKey{}) != r {
			r.Error("the transport beneath does not see the values of the caller's context")
		}
		return send(req)
	}
	resp := r.succeed(r.request(http.MethodGet, nil))
	r.expectRest(resp.Body, statusBody(http.StatusOK))
	resp.Body.Close()
	if resp.Request == nil {
		r.Fatal("Response.Request is nil")
	}
	ctx := resp.Request.Context()
	if ctx.Value(callerKey{}) != r {
		r.Error("Response.Request lacks the values of the caller's context")
	}
	settle()
	if ctx.Err() != nil {
		r.Errorf("the context of Response.Request has ended (%v), but the caller's has not", ctx.Err())
	}
	r.cancel()
	settle()
	if ctx.Err() == nil {
		r.Error("the context of Response.Request does not end with the caller's")
	}
}

func checkBodyOutlivesRoundTrip(r *rig) {
	r.server.Script(twoParts(func() { time.Sleep(2 * time.Millisecond) }))
	resp := r.succeed(r.request(http.MethodGet, nil))
	time.Sleep(time.Millisecond)
	r.expectRest(resp.Body, "firstsecond")
}

func checkCloseUnblocksRead(r *rig) {
	body := r.stalledBody()
	if r.interrupt(func() { body.Close() }, func() error { return readByte(body) }) == nil {
		r.Error("Read of a closed body returned no error")
	}
}

func checkCancelEndsCall(r *rig) {
	r.server.Script(Hang())
	r.expectCancelled(r.interrupt(r.cancel, func() error { return r.try(r.repeatable("upload")) }))
}

func checkCancelEndsWait(r *rig) {
	r.server.Script(RetryAfter(http.StatusServiceUnavailable, time.Second))
	_ = r.interrupt(r.cancel, func() error { return r.try(r.repeatable("upload")) })
}

func checkCancelEndsRead(r *rig) {
	body := r.stalledBody()
	r.expectCancelled(r.interrupt(r.cancel, func() error { return readByte(body) }))
}

func checkUpgradeWritable(r *rig) {
	r.server.Script(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			abort()
		}
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\n")
		_, _ = io.Copy(conn, buffered)
		fmt.Fprint(conn, "bye")
	}))
	req := r.request(http.MethodGet, nil)
	req.Header.Set("Connection", "Upgrade")
	req.Header.Set("Upgrade", "echo")
	resp := r.succeed(req)
	writer, ok := resp.Body.(halfClosingWriter)
	if !ok {
		r.Fatalf("the body of a %d response is a %T, which lacks Write or CloseWrite", resp.StatusCode, resp.Body)
	}
	_, err := io.WriteString(writer, "ping")
	r.must(err, "Write")
	r.expect(resp.Body, "ping")
	r.must(writer.CloseWrite(), "CloseWrite")
	r.expectRest(resp.Body, "bye")
}

func checkFailedResponsesClosed(r *rig) {
	r.server.Script(
		Status(http.StatusServiceUnavailable),
		RetryAfter(http.StatusTooManyRequests, time.Second),
		Status(http.StatusInternalServerError),
	)
	for range manyFailures {
		_ = r.try(r.repeatable("upload"))
	}
}

// checkLateResponsesClosed has answers arrive after a layer may have hedged,
// timed out or been cancelled.
func checkLateResponsesClosed(r *rig) {
	send := r.send
	r.send = func(req *http.Request) (*http.Response, error) {
		resp, err := send(req)
		time.Sleep(15 * time.Second)
		return resp, err
	}
	_ = r.try(r.request(http.MethodGet, nil))
	time.AfterFunc(time.Millisecond, r.cancel)
	_ = r.try(r.request(http.MethodGet, nil))
}

func checkCloseIdleConnections(r *rig) {
	closeIdleConnections(r.layer)
	if !r.idleClosed.Load() {
		r.Error("CloseIdleConnections did not reach the transport beneath")
	}
}

func checkConcurrent(r *rig) {
	r.server.Script(echo())
	var callers sync.WaitGroup
	for i := range 16 {
		content := "caller " + strconv.Itoa(i)
		req := r.repeatable(content)
		req.URL.Path += "/" + strconv.Itoa(i)
		callers.Go(func() {
			resp, err := r.roundTrip(req)
			if err != nil {
				r.Errorf("%s: %v", content, err)
				return
			}
			defer resp.Body.Close()
			r.expectRest(resp.Body, content)
		})
	}
	callers.Wait()
}

func (r *rig) expectCancelled(err error) {
	r.Helper()
	if !errors.Is(err, context.Canceled) {
		r.Errorf("got error %v, want one that matches context.Canceled", err)
	}
}

// stalledBody returns a response body whose next Read blocks.
func (r *rig) stalledBody() io.ReadCloser {
	r.server.Script(Stall(http.StatusOK, "first"))
	body := r.succeed(r.request(http.MethodGet, nil)).Body
	r.expect(body, "first")
	return body
}

func (r *rig) awaitFirstPart(arrived <-chan struct{}, kind string) {
	select {
	case <-arrived:
	case <-time.After(time.Second):
		r.Errorf("the start of the %s body was held back until its end", kind)
	}
}

func failToSend(req *http.Request) (*http.Response, error) {
	closeRequestBody(req)
	return nil, errBase
}

// echoHeader tells an echo from a response that the layer made up.
const echoHeader = "X-Echo"

func echo() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		if err != nil {
			abort()
		}
		Respond(http.StatusOK, string(body), echoHeader, "true").ServeHTTP(w, req)
	})
}

// twoParts sends "first", calls between, and sends "second".
func twoParts(between func()) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "first")
		flush(w)
		between()
		fmt.Fprint(w, "second")
	})
}

// onRead is an empty reader that calls itself when it is read.
type onRead func()

func (f onRead) Read([]byte) (int, error) {
	f()
	return 0, io.EOF
}

func readByte(body io.Reader) error {
	_, err := io.ReadFull(body, make([]byte, 1))
	return err
}
