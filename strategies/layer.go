package strategies

import "net/http"

// A Layer adds one behaviour to a RoundTripper.
//
// Each strategy in this package is a Layer whose fields are its settings.
// Wrap uses it alone; if its settings are invalid, every call then fails with
// an error that names them. [NewStack] joins several, and reports that at once.
type Layer interface {
	Wrap(next http.RoundTripper) http.RoundTripper
}

// LayerFunc makes a [Layer] of a function.
type LayerFunc func(next http.RoundTripper) http.RoundTripper

// Wrap calls f.
func (f LayerFunc) Wrap(next http.RoundTripper) http.RoundTripper { return f(next) }

// A stage is a layer at work. It is a RoundTripper that is also handed the
// record of the call, which spares each layer a context and a request copy.
type stage interface {
	send(c *call, req *http.Request) (*http.Response, error)
}

// A strategy is one of our own layers.
type strategy interface {
	Layer
	validate(v *validator)
	// attach returns the stage that runs above next: next itself if the strategy
	// is off. The stack holds the stages that were attached beneath it.
	attach(s *Stack, next stage) stage
}

func alone(layer strategy, next http.RoundTripper) http.RoundTripper {
	stack, err := NewStack(Config{Base: next, MaxKeys: 4096}, layer)
	if err != nil {
		return misconfigured{err}
	}
	return stack
}

type misconfigured struct{ err error }

func (m misconfigured) RoundTrip(req *http.Request) (*http.Response, error) {
	closeBody(req.Body)
	return nil, m.err
}

// A handover carries a call through a layer that is not ours, in the request's
// context. It is that layer's next RoundTripper, and the key of the record.
type handover struct {
	stack *Stack
	below stage
}

// RoundTrip continues the call on a copy of its record, because the layer above
// may send several requests at once, or send them elsewhere.
func (h *handover) RoundTrip(req *http.Request) (*http.Response, error) {
	above, ok := req.Context().Value(h).(*call)
	if !ok || req.URL == nil {
		return h.stack.roundTrip(h.below, req)
	}
	c := *above
	c.host = nil
	defer c.end()
	c.begin(req)
	resp, err := h.below.send(&c, req)
	c.pending = nil
	if resp != nil {
		resp.Request = req
	}
	return resp, err
}

func (h *handover) CloseIdleConnections() { closeIdleConnections(h.stack.config.Base) }

func closeIdleConnections(rt http.RoundTripper) {
	if closer, ok := rt.(interface{ CloseIdleConnections() }); ok {
		closer.CloseIdleConnections()
	}
}
