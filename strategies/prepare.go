package strategies

import (
	"net/http"

	"github.com/steady-http/steady/internal/origin"
)

// Prepare changes each attempt just before it is sent, to add a fresh signature
// or token. It gets a copy of the request with its own headers and URL, and with
// the attempt's context. To read the body, it calls GetBody.
//
// An error ends the call, is returned as it is, and is not held against the
// host. Prepare does not run once a redirect has left the first request's
// origin, so that credentials do not follow it there.
type Prepare func(attempt *http.Request) error

// Wrap implements [Layer].
func (p Prepare) Wrap(next http.RoundTripper) http.RoundTripper { return alone(p, next) }

func (p Prepare) validate(*validator) {}

func (p Prepare) attach(_ *Stack, next stage) stage {
	if p == nil {
		return next
	}
	return &prepareStage{p, next}
}

type prepareStage struct {
	prepare Prepare
	next    stage
}

func (s *prepareStage) send(c *call, req *http.Request) (*http.Response, error) {
	if !c.leftOrigin {
		c.prepare = s.prepare
	}
	return s.next.send(c, req)
}

// leftOrigin reports whether redirects have led req to, or through, another origin.
func leftOrigin(req *http.Request) bool {
	for hop := req; hop.Response != nil; {
		if hop = hop.Response.Request; hop == nil || hop.URL == nil || !origin.Same(hop.URL, req.URL) {
			return true
		}
	}
	return false
}

func (c *call) prepareAttempt(a *attempt) error {
	a.req.Header, a.req.URL = cloneHeader(a.req.Header), new(*a.req.URL)
	prepared := false
	defer func() {
		if !prepared {
			c.excused.Store(true)
			c.unsent = true
			closeBody(a.req.Body)
		}
	}()
	err := c.prepare(&a.req)
	if err == nil {
		err = a.Err()
	}
	prepared = err == nil
	return err
}

func cloneHeader(header http.Header) http.Header {
	if header == nil {
		return http.Header{}
	}
	return header.Clone()
}
