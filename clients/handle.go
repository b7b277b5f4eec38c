package clients

import (
	"net/http"
	"sync/atomic"
)

// A handle is the RoundTripper of a named client. It outlives reloads, and finds
// the current route for each call.
type handle struct {
	registry *Registry
	name     string
	fate     atomic.Int32
}

// A handle meets one of two fates. Once handed out, it has a route in every generation.
const (
	handedOut = iota + 1
	discarded
)

// settle gives the handle a fate, unless it already has the other.
func (h *handle) settle(fate int32) bool {
	return h.fate.CompareAndSwap(0, fate) || h.fate.Load() == fate
}

func (h *handle) route() *route { return h.registry.current.Load().routes[h.name] }

// RoundTrip implements [http.RoundTripper].
func (h *handle) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.URL != nil && req.Response != nil {
		return h.follow(req)
	}
	return h.route().start(req)
}

// CloseIdleConnections closes the base's idle connections.
func (h *handle) CloseIdleConnections() { h.route().transport.CloseIdleConnections() }
