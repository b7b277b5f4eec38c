package strategies

import (
	"net/http"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/peek"
)

// Buffer makes reading a small response body part of the attempt. A body that is
// cut or stalls then fails the attempt, which is retried and counts for the
// breaker like any other. Larger bodies and streams pass through whole.
type Buffer struct {
	MaxBytes int64 // the largest body to hold in memory; zero is off
}

// Wrap implements [Layer].
func (b Buffer) Wrap(next http.RoundTripper) http.RoundTripper { return alone(b, next) }

func (b Buffer) validate(v *validator)             { v.size("Buffer.MaxBytes", b.MaxBytes) }
func (b Buffer) attach(_ *Stack, next stage) stage { return &bufferStage{b, next} }

type bufferStage struct {
	Buffer
	next stage
}

func (s *bufferStage) send(c *call, req *http.Request) (*http.Response, error) {
	c.buffer = override(c.options.MaxBufferBytes, s.MaxBytes)
	return s.next.send(c, req)
}

// bufferBody reads the body unless the caller would want it piece by piece.
func (a *attempt) bufferBody(resp *http.Response, limit int64) error {
	if a.body.stream || a.upload().running() || hasType(resp, recordStreams...) || asksForPatience(resp) {
		return nil
	}
	_, err := peek.Whole(resp, limit)
	return err
}

// recordStreams are the types whose records are meant to be read as they come.
var recordStreams = []string{
	"application/x-ndjson", "application/json-seq", "application/jsonl", "application/stream+json",
	"application/vnd.amazon.eventstream", "multipart/x-mixed-replace",
}

// asksForPatience reports whether the headers say when to come back, or not to.
// A broken body must not turn that into an error that is retried sooner.
func asksForPatience(resp *http.Response) bool {
	if resp.StatusCode < http.StatusInternalServerError {
		return resp.StatusCode == http.StatusTooManyRequests
	}
	_, ok := classify.RetryAfter(resp.Header)
	return ok
}
