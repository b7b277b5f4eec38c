package clients

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/steady-http/steady/internal/origin"
)

// http.Client follows redirects above us, and works out each hop's URL,
// credentials and Referer from the URL that its caller gave. If that was relative
// it gets all three wrong. They are put right here, from the URLs really used.

// A chain is what the first request of a redirect chain leaves for the others,
// in the context of its response's Request.
type chain struct {
	route    *route // so that a reload does not change a call in flight
	relative bool
	header   http.Header // the caller's
}

type chainKey struct{ handle *handle }

func (r *route) beginChain(req *http.Request, resp *http.Response) {
	c := chain{route: r, relative: !req.URL.IsAbs(), header: req.Header.Clone()}
	resp.Request = resp.Request.WithContext(context.WithValue(resp.Request.Context(), chainKey{r.handle}, c))
}

// trace walks back from a redirect to the first request. It reports whether every
// request on the way had the origin of u.
func trace(req *http.Request, u *url.URL) (first *http.Request, stayed bool) {
	first, stayed = req, true
	for first.Response != nil {
		previous := first.Response.Request
		if previous == nil || previous.URL == nil {
			return first, false
		}
		first, stayed = previous, stayed && origin.Same(previous.URL, u)
	}
	return first, stayed
}

// follow sends a request that a redirect led to.
func (h *handle) follow(req *http.Request) (*http.Response, error) {
	u, err := redirectTarget(req)
	if err != nil {
		return nil, h.route().refuse(req, err)
	}
	first, stayed := trace(req, u)
	c, ok := first.Context().Value(chainKey{h}).(chain)
	if !ok {
		c.route = h.route()
	}

	header := req.Header.Clone()
	if header == nil {
		header = http.Header{}
	}
	if c.relative {
		c.correctCredentials(header, req, stayed)
		c.correctReferer(header, req.Response.Request.URL, u)
	}
	if c.route.jar != nil {
		dropReplacedCookies(header, req)
	}
	c.withholdDefaults(header)
	return c.route.send(req, u, header, stayed)
}

// redirectTarget returns the absolute URL that req was redirected to.
func redirectTarget(req *http.Request) (*url.URL, error) {
	if req.URL.IsAbs() {
		return req.URL, nil
	}
	previous := req.Response.Request
	if previous == nil || previous.URL == nil {
		return nil, errors.New("a relative redirect needs Response.Request")
	}
	// Start from req.URL, to keep what a CheckRedirect did to it.
	reference := *req.URL
	location, err := url.Parse(req.Response.Header.Get("Location"))
	sameHost := reference.Host == "" || reference.Host == previous.URL.Host
	if err == nil && sameHost && location.Host == "" && !strings.HasPrefix(location.EscapedPath(), "/") {
		reference.User, reference.Host = nil, ""
		reference.Path, reference.RawPath = location.Path, location.RawPath
	}
	return previous.URL.ResolveReference(&reference), nil
}

// correctCredentials keeps the caller's credentials for as long as the chain
// stays in its first origin. Compared with no host, http.Client takes that origin
// for a stranger, and any host that ends in a dot for a subdomain.
func (c chain) correctCredentials(header http.Header, req *http.Request, stayed bool) {
	for name, values := range c.header {
		if !isCredential(name) {
			continue
		}
		switch present, ok := header[name]; {
		case stayed && !ok && req.URL.Host != "":
			header[name] = values
		case !stayed && slices.Equal(present, values):
			delete(header, name)
		}
	}
}

// withholdDefaults keeps a default from taking the place of a header that the
// first request had and this one has lost, so that a user's call does not go on
// with the service's credentials. A name without values is not sent.
func (c chain) withholdDefaults(header http.Header) {
	for name := range c.route.headers {
		if hasHeader(c.header, name) && !hasHeader(header, name) {
			header[name] = nil
		}
	}
}

// isCredential lists the headers that http.Client keeps from other hosts.
func isCredential(name string) bool {
	switch http.CanonicalHeaderKey(name) {
	case "Authorization", "Www-Authenticate", "Cookie", "Cookie2", "Proxy-Authorization", "Proxy-Authenticate":
		return true
	}
	return false
}

// correctReferer replaces a relative Referer of http.Client's making with what
// it would have sent for the absolute URL.
func (c chain) correctReferer(header http.Header, from, to *url.URL) {
	referer := header.Get("Referer")
	if u, err := url.Parse(referer); referer == c.header.Get("Referer") || err == nil && u.IsAbs() {
		return
	}
	if from.Scheme == "https" && to.Scheme == "http" {
		header.Del("Referer")
		return
	}
	anonymous := *from
	anonymous.User = nil
	header.Set("Referer", anonymous.String())
}

// dropReplacedCookies removes the caller's cookies that a redirect has set anew,
// as http.Client does when the jar is its own.
func dropReplacedCookies(header http.Header, req *http.Request) {
	own := (&http.Request{Header: header}).Cookies()
	count := len(own)
	for hop := req; count > 0 && hop != nil && hop.Response != nil; hop = hop.Response.Request {
		for _, set := range hop.Response.Cookies() {
			own = slices.DeleteFunc(own, func(c *http.Cookie) bool { return c.Name == set.Name })
		}
	}
	if len(own) == count {
		return
	}
	header.Del("Cookie")
	for _, cookie := range own {
		(&http.Request{Header: header}).AddCookie(cookie)
	}
}
