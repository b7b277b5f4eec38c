package httptestutil

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"time"
)

// Status returns a step that reads the request body and answers with code and,
// where a body is allowed, one such as "status 503".
func Status(code int) http.Handler { return Respond(code, statusBody(code)) }

// Respond returns a step that reads the request body and answers with code,
// the headers given as name, value, name, value and, where one is allowed,
// body. It panics if code is not a status code or a header has no value.
func Respond(code int, body string, headerPairs ...string) http.Handler {
	mustBeStatus(code)
	if len(headerPairs)%2 != 0 {
		panic(fmt.Sprintf("httptestutil: Respond got an odd number of header names and values (%d)", len(headerPairs)))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		drain(r)
		for i := 0; i < len(headerPairs); i += 2 {
			w.Header().Add(headerPairs[i], headerPairs[i+1])
		}
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body) // net/http drops it where none is allowed
	})
}

// RetryAfter is like [Status], with a Retry-After header of d in seconds.
// The standard knows only whole seconds; any other d is sent as a decimal,
// as some APIs do. It panics if d is negative.
func RetryAfter(code int, d time.Duration) http.Handler {
	if d < 0 {
		panic(fmt.Sprintf("httptestutil: RetryAfter got the negative duration %v", d))
	}
	seconds := float64(d) / float64(time.Second)
	return Respond(code, statusBody(code), "Retry-After", strconv.FormatFloat(seconds, 'f', -1, 64))
}

// Delay returns a step that waits for d and then runs step, unless the request
// is cancelled first. It panics if step is nil.
func Delay(d time.Duration, step http.Handler) http.Handler {
	if step == nil {
		panic("httptestutil: Delay got a nil step")
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sleep(r.Context(), d) != nil {
			abort()
		}
		step.ServeHTTP(w, r)
	})
}

// Hang returns a step that never answers. It does not read the request body,
// so a large upload stalls.
func Hang() http.Handler {
	return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { hang(r) })
}

// Reset returns a step that reads the request body and then, with no answer,
// aborts the connection (HTTP/1.1) or the stream (HTTP/2).
//
// If the connection was a reused HTTP/1.1 one, net/http itself sends a GET
// again, which takes the next step.
func Reset() http.Handler {
	return http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		drain(r)
		abort()
	})
}

// Truncate returns a step that reads the request body, answers 200 with the
// Content-Length of body, sends its first after bytes and aborts. It panics
// unless 0 <= after < len(body).
func Truncate(body string, after int) http.Handler {
	if after < 0 || after >= len(body) {
		panic(fmt.Sprintf("httptestutil: Truncate cannot cut a body of %d bytes after %d", len(body), after))
	}
	start := Respond(http.StatusOK, body[:after], "Content-Length", strconv.Itoa(len(body)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start.ServeHTTP(w, r)
		flush(w)
		abort()
	})
}

// Stall returns a step that reads the request body, sends the headers and
// prefix, and never finishes the response.
func Stall(code int, prefix string) http.Handler {
	start := Respond(code, prefix)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start.ServeHTTP(w, r)
		flush(w)
		hang(r)
	})
}

func statusBody(code int) string { return "status " + strconv.Itoa(code) }

func mustBeStatus(code int) {
	if code < 100 || code > 999 {
		panic(fmt.Sprintf("httptestutil: %d is not a status code", code))
	}
}

// drain aborts on a broken upload, which must not be answered as a success.
func drain(r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		abort()
	}
}

func flush(w http.ResponseWriter) {
	if http.NewResponseController(w).Flush() != nil {
		abort()
	}
}

// hang ends by aborting, since a return would complete the response.
func hang(r *http.Request) {
	<-r.Context().Done()
	abort()
}

func abort() { panic(http.ErrAbortHandler) }

func sleep(ctx context.Context, d time.Duration) error {
	// In a bubble, timers of zero can crash the race detector.
	if d <= 0 {
		return context.Cause(ctx)
	}
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
