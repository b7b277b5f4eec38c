package repeat

import (
	"crypto/rand"
	"net/http"
)

const keyHeader = "Idempotency-Key"

// HasKey reports whether req carries an Idempotency-Key.
func HasKey(req *http.Request) bool { return req.Header.Get(keyHeader) != "" }

// NewKey returns a random key, quoted as the header's specification asks.
func NewKey() string { return `"` + rand.Text() + `"` }

// WithKey returns a copy of req that carries the key.
func WithKey(req *http.Request, key string) *http.Request {
	req = new(*req)
	if req.Header = req.Header.Clone(); req.Header == nil {
		req.Header = http.Header{}
	}
	req.Header.Set(keyHeader, key)
	return req
}
