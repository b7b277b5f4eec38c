// Package repeat binds the permission to repeat a write to one request.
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

// Granted returns the step granted to this very request, if there is one.
func Granted(req *http.Request) (step int, ok bool) {
	g, ok := req.Context().Value(key{}).(grant)
	return g.step, ok && g.url == req.URL && g.method == req.Method
}

// Carry returns to, a rewritten copy of from, with whatever from was granted.
func Carry(from, to *http.Request) *http.Request {
	if step, ok := Granted(from); ok {
		return Grant(to, step)
	}
	return to
}
