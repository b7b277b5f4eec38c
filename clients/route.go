package clients

import (
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/internal/origin"
	"github.com/steady-http/steady/internal/repeat"
)

// A route is one client in one generation. It never changes.
type route struct {
	target
	transport *steady.Transport
	handle    *handle
}

// start sends a request that no redirect led to.
func (r *route) start(req *http.Request) (*http.Response, error) {
	u := req.URL
	if u == nil {
		return r.transport.RoundTrip(req) // which refuses it
	}
	if !u.IsAbs() {
		var err error
		if u, err = r.base.resolve(u); err != nil {
			return nil, r.refuse(req, err)
		}
	}
	resp, err := r.send(req, u, req.Header, true)
	if err == nil && resp.StatusCode/100 == 3 {
		r.beginChain(req, resp)
	}
	return resp, err
}

func (r *route) refuse(req *http.Request, err error) error {
	if req.Body != nil {
		req.Body.Close()
	}
	return &problem{place{owner: clientLabel(r.handle.name)}, err}
}

// send sends req to u with the given header, the jar's cookies and, if the
// request has been nowhere else and u is the client's own origin, the defaults.
func (r *route) send(req *http.Request, u *url.URL, header http.Header, stayed bool) (*http.Response, error) {
	addDefaults := stayed && len(r.headers) > 0 && origin.Same(u, r.base.written)
	if u == req.URL && req.Response == nil && !addDefaults && r.jar == nil {
		return r.transport.RoundTrip(req)
	}

	out := new(*req)
	out.URL, out.Header = u, header
	if addDefaults || r.jar != nil {
		out.Header = make(http.Header, len(header)+len(r.headers))
		maps.Copy(out.Header, header)
	}
	if addDefaults {
		for name, values := range r.headers {
			if !hasHeader(header, name) {
				out.Header[name] = values
			}
		}
	}
	if r.jar != nil {
		for _, cookie := range r.jar.Cookies(cookieURL(out)) {
			out.AddCookie(cookie)
		}
	}

	resp, err := r.transport.RoundTrip(repeat.Carry(req, out))
	if err != nil {
		return nil, err
	}
	if r.jar != nil {
		if cookies := resp.Cookies(); len(cookies) > 0 {
			r.jar.SetCookies(cookieURL(out), cookies)
		}
	}
	if addDefaults || r.jar != nil {
		// Callers log resp.Request and send it on, so it must not show what was added.
		resp.Request = new(*resp.Request)
		resp.Request.Header = header
	}
	return resp, nil
}

// hasHeader also sees names that were put in the map in another case.
func hasHeader(header http.Header, name string) bool {
	for own := range header {
		if len(own) == len(name) && strings.EqualFold(own, name) {
			return true
		}
	}
	return false
}

// cookieURL follows http.Client, which files cookies under the Host header.
func cookieURL(req *http.Request) *url.URL {
	if req.Host == "" {
		return req.URL
	}
	u := *req.URL
	u.Host = req.Host
	return &u
}
