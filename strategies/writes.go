package strategies

import (
	"net/http"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/repeat"
)

// Writes says which requests with an unsafe method may be sent again. Each step
// includes the ones before it. At every step the body must be absent or have GetBody.
type Writes int

const (
	// WritesNever repeats safe methods only.
	WritesNever Writes = iota
	// WritesUnsent repeats a write that provably never left this process.
	WritesUnsent
	// WritesIdempotent also repeats PUT, DELETE, and requests with an Idempotency-Key.
	WritesIdempotent
	// WritesAlways repeats every write, so the server may apply one twice.
	WritesAlways
)

var writesNames = names[Writes]{"never", "unsent", "idempotent", "always"}

func (w Writes) String() string { return writesNames.format(w) }

// MarshalText returns "never", "unsent", "idempotent" or "always".
func (w Writes) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText reads what MarshalText writes, in any case.
func (w *Writes) UnmarshalText(text []byte) error { return writesNames.parse(text, w) }

// RepeatWrite returns a copy of req that uses the given step in place of
// Retry.Writes. A higher step holds for that request and its shallow copies alone.
// A lower one also binds its clones and redirects, and whatever reuses its context.
func RepeatWrite(req *http.Request, step Writes) *http.Request { return repeat.Grant(req, int(step)) }

// A gate decides whether one request may be sent twice. No classifier has a say
// in it. The zero gate is that of a safe method.
type gate struct {
	never      bool
	onlyUnsent bool
	keyed      bool
	// uncertain is set once an attempt may be running on the server unbeknown to us.
	uncertain bool
}

// step returns the step that holds for req.
func (o *Retry) step(req *http.Request) Writes {
	step := Writes(repeat.Step(req, int(o.Writes)))
	if step == WritesAlways && o.owesKey(req) {
		return WritesIdempotent // the same once it has its key, and no Hedge copies it before
	}
	return step
}

func (o *Retry) owesKey(req *http.Request) bool {
	return o.GenerateIdempotencyKey && (req.Method == http.MethodPost || req.Method == http.MethodPatch) && !repeat.HasKey(req)
}

func gateFor(req *http.Request, step Writes) gate {
	if classify.SafeMethod(req.Method) {
		return gate{}
	}
	keyed := repeat.HasKey(req)
	switch {
	case step == WritesAlways, step == WritesIdempotent && (keyed || idempotent(req.Method)):
		return gate{keyed: keyed}
	case step == WritesUnsent, step == WritesIdempotent:
		return gate{onlyUnsent: true}
	}
	return gate{never: true}
}

func idempotent(method string) bool { return method == http.MethodPut || method == http.MethodDelete }

// admitWrite returns the gate for a write, and the request with the key that it is due.
func (o *Retry) admitWrite(c *call, req *http.Request) (gate, *http.Request) {
	step := o.step(req)
	if step == WritesIdempotent && o.owesKey(req) {
		key := c.earlier.idempotencyKey
		if key == "" || req.Response == nil { // a layer above may send writes of its own
			key = repeat.NewKey()
		}
		c.leave(func(h *hop) { h.idempotencyKey = key })
		req = repeat.WithKey(req, key)
	}
	return gateFor(req, step), req
}

func (g gate) needsProof() bool { return g.onlyUnsent || g.keyed }

// check returns why the attempt that just ended may not be repeated, or "".
func (g gate) check(c *call, req *http.Request) Reason {
	switch {
	case g.never, g.onlyUnsent && !c.unsent, c.function != nil && c.function.transient == nil:
		return ReasonUnsafe
	case hasBody(req) && req.GetBody == nil:
		return ReasonOneShotBody
	}
	return ""
}

// review treats a 409 as "still running" if an attempt of ours with the same key may be.
func (g *gate) review(c *call, resp *http.Response) {
	if !g.keyed {
		return
	}
	status := statusOf(resp)
	if g.uncertain = g.uncertain || c.resent; g.uncertain && status == http.StatusConflict {
		c.verdict, c.reason = classify.Transient, ReasonStatus
		c.retryAfter, c.hasRetryAfter = classify.RetryAfter(resp.Header)
	}
	if status >= 500 || resp == nil && c.sent && !c.unsent {
		g.uncertain = true
	}
}
