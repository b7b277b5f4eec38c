package strategies

import "context"

// cancelFor ends the attempt's context with a timeout as its cause.
func (a *attempt) cancelFor(timeout *TimeoutError) {
	timeout.isCause = true
	a.cancel(timeout)
}

// expiry returns a copy of the timeout that ended ctx, or nil. One that a call
// returned and its caller made a cause, as errgroup does, is only a cancellation.
func expiry(ctx context.Context) *TimeoutError {
	cause, ok := context.Cause(ctx).(*TimeoutError) //nolint:errorlint // our causes are not wrapped
	if !ok || !cause.isCause {
		return nil
	}
	timeout := *cause
	timeout.isCause = false
	return &timeout
}

// contextErr tells our timeouts from a cancellation, which a standard context cannot.
func contextErr(ctx context.Context) error {
	err := ctx.Err()
	if err != nil && expiry(ctx) != nil {
		return context.DeadlineExceeded
	}
	return err
}

// A timeoutAware context has the Err of contextErr.
type timeoutAware struct{ context.Context }

func (c timeoutAware) Err() error { return contextErr(c.Context) }
