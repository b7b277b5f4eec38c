package clients

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
)

// A target is the settings of a client that are not its transport's.
type target struct {
	base    *baseURL    // nil if there is none
	headers http.Header // with canonical names
	jar     http.CookieJar
}

// setHeaders lays headers over the target's. One without values is removed.
func (t *target) setHeaders(headers http.Header) {
	for name, values := range headers {
		if len(values) == 0 {
			delete(t.headers, name)
		} else {
			t.headers[name] = slices.Clip(values) // requests share them, and may append
		}
	}
}

type baseURL struct {
	written   *url.URL
	directory *url.URL // the same with a final slash
}

// parseBaseURL keeps the text out of its errors, since it may hold a password.
func parseBaseURL(text string) (*baseURL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return nil, errors.New("must be a URL that starts with http:// or https:// and a host")
	case !hasValidPort(u):
		return nil, errors.New("must have a port from 1 to 65535, or none")
	case u.User != nil:
		return nil, errors.New("must not hold a user or password; use an Authorization header")
	case u.RawQuery != "" || u.ForceQuery || u.Fragment != "":
		return nil, errors.New("must not hold a query or fragment")
	}
	directory := *u
	if !strings.HasSuffix(u.EscapedPath(), "/") {
		directory.Path, directory.RawPath = u.Path+"/", u.EscapedPath()+"/"
	}
	return &baseURL{u, &directory}, nil
}

func hasValidPort(u *url.URL) bool {
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	return u.Port() == "" || err == nil && port > 0
}

func (b *baseURL) resolve(relative *url.URL) (*url.URL, error) {
	switch {
	case relative.Host != "":
		// It is what "/" + input gives when the input starts with a slash.
		return nil, errors.New(`a URL must not start with "//": give it a scheme, or make it a path`)
	case b == nil:
		return nil, errors.New("a relative URL needs a base_url")
	case relative.Path == "":
		return b.written.ResolveReference(relative), nil
	}
	return b.directory.ResolveReference(relative), nil
}

// checkHeaderName does not quote an invalid name, which may be part of a value.
func checkHeaderName(name string) error {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return !isAlphanumeric(r) && !strings.ContainsRune("!#$%&'*+-.^_`|~", r) }) {
		return errors.New("has an invalid header name")
	}
	switch name := http.CanonicalHeaderKey(name); name {
	case "Host", "Content-Length", "Transfer-Encoding", "Trailer":
		return fmt.Errorf("cannot set %s, which net/http takes from the request's fields", name)
	}
	return nil
}

// cleanHeaderValue trims the value, as a secret read from a file ends in a newline.
func cleanHeaderValue(value string) (string, error) {
	value = strings.Trim(value, " \t\r\n")
	if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }) {
		return "", errors.New("must not hold a line break or other control character")
	}
	return value, nil
}

func isAlphanumeric(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
