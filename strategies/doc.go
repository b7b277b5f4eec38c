// Package strategies holds steady's layers. Most programs need only package
// steady, which stacks them in the standard order and gives them their defaults.
//
// Each strategy is a value whose fields are its settings, and zero means off or
// none, never a default. Wrap uses one alone:
//
//	transport := strategies.Retry{MaxRetries: 2, Delay: time.Second}.Wrap(http.DefaultTransport)
//
// [NewStack] joins several, in any order, with layers of your own between them.
// A layer acts on all that lies beneath it: a timeout above [Retry] bounds the
// whole sequence and one beneath it each attempt; a [Breaker] above counts calls
// and one beneath it attempts. The layers of a stack share their per-host state,
// and a call through them pays for one context, one timer and one request copy.
//
// Whatever the layers, the caller's request is not changed, its body is closed
// on every path, and the response's Request carries the caller's context.
package strategies
