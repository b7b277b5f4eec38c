// Package repeat marks a write as one that may be sent again: for the transport
// with a permission, and for the server with an Idempotency-Key.
//
// The permission travels in the context but names the request by the address
// of its URL, which shallow copies share and a new request cannot have.
package repeat

import (
	"context"
	"net/http"
	"net/url"
)

type key struct{}

type grant struct {
	url    *url.URL
	method string
	step   int
}

func (g grant) names(req *http.Request) bool { return g.url == req.URL && g.method == req.Method }

// Grant returns a copy of req that may be repeated at the given step.
func Grant(req *http.Request, step int) *http.Request {
	if req.URL == nil {
		return req
	}
	own := *req.URL
	req = req.WithContext(context.WithValue(req.Context(), key{}, grant{&own, req.Method, step}))
	req.URL = &own
	return req
}

// Step returns the step for req, given the transport's. A grant to another
// request can only lower it: req may be a clone or a redirect of a write that
// must not be repeated.
func Step(req *http.Request, configured int) int {
	g, ok := req.Context().Value(key{}).(grant)
	switch {
	case !ok:
		return configured
	case g.names(req):
		return g.step
	}
	return min(g.step, configured)
}

// Carry returns to, a rewritten copy of from, with whatever from was granted.
func Carry(from, to *http.Request) *http.Request {
	if g, ok := from.Context().Value(key{}).(grant); ok && g.names(from) {
		return Grant(to, g.step)
	}
	return to
}
