package steady

import "context"

// Do runs any function, such as a database or SDK call, through a transport's
// limiters, timeouts, retry and breaker. The key stands in for the host.
//
// Errors for which transient returns true are retried and count for the breaker,
// as do the transport's own timeouts, so fn must be safe to run twice. Other errors
// are the answers of a healthy dependency. With a nil transient, fn runs once and
// every error counts for the breaker.
//
// The context that fn gets ends when fn returns. With an error, the value is zero.
func Do[T any](ctx context.Context, t *Transport, transient func(error) bool, key string, fn func(context.Context) (T, error)) (T, error) {
	var value T
	var run func(context.Context) error
	if fn != nil {
		run = func(ctx context.Context) error {
			result, err := fn(ctx)
			if err == nil {
				value = result
			}
			return err
		}
	}
	err := t.stack.Do(ctx, transient, key, run)
	return value, err
}
