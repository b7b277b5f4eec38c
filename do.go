package steady

import (
	"context"

	"github.com/steady-http/steady/strategies"
)

// Do runs any function, such as a database or SDK call, through a transport's
// limiters, timeouts, retry and breaker. The key stands in for the host.
//
// Errors for which transient returns true are retried and count for the breaker,
// as do the transport's own timeouts, so fn must be safe to run twice. Other errors
// are the answers of a healthy dependency. With a nil transient, fn runs once and
// every error counts for the breaker.
//
// The context that fn gets may end when fn returns. With an error, the value is zero.
func Do[T any](ctx context.Context, t *Transport, transient func(error) bool, key string, fn func(context.Context) (T, error)) (T, error) {
	return strategies.Do(ctx, t.stack, transient, key, fn)
}
