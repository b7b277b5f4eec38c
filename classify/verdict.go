package classify

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/steady-http/steady/internal/peek"
)

// A Verdict is what an outcome says about trying again and about the host.
type Verdict uint8

const (
	// Healthy is an answer from a working host, whether or not it pleases the caller.
	Healthy Verdict = iota
	// Transient is a failure that may pass. It is retried, and counts against the host.
	Transient
	// Ignored is neither retried nor taken as a sign of the host's health.
	Ignored
)

func (v Verdict) String() string {
	switch v {
	case Healthy:
		return "healthy"
	case Transient:
		return "transient"
	case Ignored:
		return "ignored"
	}
	return "Verdict(" + strconv.Itoa(int(v)) + ")"
}

// A Classifier judges one attempt, which ended in either resp or err. It must
// be safe for concurrent use, and may read the body only through [Peek].
//
// It is not asked about the caller's cancellation, a failure of the caller's
// own request body, or steady's refusals: those are always ignored.
type Classifier func(req *http.Request, resp *http.Response, err error) Verdict

// Default is the standard [Classifier].
//
// Transient are every 5xx, 408, 429 with a usable Retry-After, timeouts and
// transport errors. Ignored are any other 429, cancellation, and errors that
// cannot heal: a certificate that does not verify, a server that does not speak
// TLS, a request that net/http will not send. Any other response is healthy.
func Default(req *http.Request, resp *http.Response, err error) Verdict {
	if err != nil {
		if req != nil && errors.Is(req.Context().Err(), context.Canceled) || permanent(req, err) {
			return Ignored
		}
		return Transient
	}
	switch status := resp.StatusCode; {
	case status >= 500, status == http.StatusRequestTimeout:
		return Transient
	case status == http.StatusTooManyRequests:
		if _, ok := RetryAfter(resp.Header); ok {
			return Transient
		}
		return Ignored
	}
	return Healthy
}

// SafeMethod reports whether a method only reads, so that sending it twice does
// no harm: GET (also spelled ""), HEAD, OPTIONS, TRACE and QUERY.
func SafeMethod(method string) bool {
	switch method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "QUERY":
		return true
	}
	return false
}

// Peek returns up to limit bytes from the start of the body, and leaves the
// body whole for the caller. The bytes must not be changed. Inside a
// [Classifier] the wait for them is part of the attempt, so do not peek at
// streams. A nil response and an upgraded connection have nothing to show.
func Peek(resp *http.Response, limit int) []byte {
	if resp == nil || resp.Body == nil || resp.Body == http.NoBody || resp.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	data, _ := peek.Ahead(resp, int64(max(0, limit))) // the caller's own Read meets the error
	return data
}
