package strategies

import (
	"context"
	"net/http"
)

// plain reports whether a first attempt can do without an [attempt], because
// there is nothing to time, watch, trace or change. So it is with most layers alone.
func (c *call) plain(req *http.Request) bool {
	// An attempt also hides a report, and an outer attempt's count, from what is beneath.
	if c.needsWatchdog(req) || c.options.report != nil || ResendCount(c.ctx) > 0 {
		return false
	}
	if c.function != nil {
		return !c.repeats()
	}
	// Bodies that need no watchdog are of types that can be compared.
	return c.prepare == nil && !c.needsProof && c.body == req.Body
}

// sendPlain copies the request only if the context has something new to tell.
func (s *sender) sendPlain(c *call, req *http.Request) (*http.Response, error) {
	sent := req
	switch _, hedged := c.ctx.(*runner); {
	case c.function != nil:
		return nil, c.function.task.run(c.ctx)
	case c.retrying:
		sent = markRetrying(c.ctx, req)
	case hedged:
		sent = req.WithContext(c.ctx)
	}
	c.body, c.lastUpload = nil, nil
	resp, err := mended(s.next.RoundTrip(sent))
	if err == nil {
		c.pending = resp
		c.judgeResponse(req, resp)
	}
	return resp, err
}

// A retryingRequest is a copy of a request and its context, which tells the
// transports beneath that one above does the retrying.
type retryingRequest struct {
	context.Context
	req http.Request
}

func markRetrying(ctx context.Context, req *http.Request) *http.Request {
	marked := &retryingRequest{Context: ctx}
	marked.req = *req.WithContext(marked)
	return &marked.req
}

func (c *retryingRequest) String() string { return attemptName }

func (c *retryingRequest) Value(key any) any {
	if key == (retryingKey{}) {
		return true
	}
	return c.Context.Value(key)
}
