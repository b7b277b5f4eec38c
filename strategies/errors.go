package strategies

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// Match these with [errors.Is]. The errors themselves are a [*RefusedError] for
// the first three, and a [*TimeoutError] for the others.
var (
	ErrCircuitOpen      = errors.New("steady: circuit open")
	ErrConcurrencyLimit = errors.New("steady: concurrency limit reached")
	ErrRateLimit        = errors.New("steady: rate limit reached")
	ErrTotalTimeout     = errors.New("steady: total timeout")
	ErrAttemptTimeout   = errors.New("steady: attempt timeout")
	ErrBodyIdleTimeout  = errors.New("steady: body idle timeout")
)

func (r Reason) sentinel() error {
	switch r {
	case ReasonCircuitOpen:
		return ErrCircuitOpen
	case ReasonConcurrencyLimit:
		return ErrConcurrencyLimit
	case ReasonRateLimit:
		return ErrRateLimit
	case ReasonTotalTimeout:
		return ErrTotalTimeout
	case ReasonAttemptTimeout:
		return ErrAttemptTimeout
	case ReasonBodyIdleTimeout:
		return ErrBodyIdleTimeout
	default:
		return nil
	}
}

// A RefusedError is an attempt that was not sent, to protect a host or the caller.
type RefusedError struct {
	Reason     Reason        // ReasonCircuitOpen, ReasonConcurrencyLimit or ReasonRateLimit
	Key        string        // the host, or what the key function returned
	RetryAfter time.Duration // until it is worth trying again; zero if nobody can tell

	// The last real failure, if one is known: the host's if its circuit is open,
	// else this call's. LastErr may stem from another call, so it is neither
	// printed nor unwrapped.
	LastStatus int
	LastErr    error

	option string // the setting that governs it
}

func (e *RefusedError) Error() string {
	message := fmt.Sprintf("%v for %q (%s)", e.Unwrap(), e.Key, e.option)
	if e.RetryAfter > 0 {
		message += fmt.Sprint("; try again in ", max(time.Millisecond, e.RetryAfter.Round(time.Millisecond)))
	}
	return message + describeLast(e.LastStatus, e.LastErr)
}

// Unwrap returns the Err value for the Reason.
func (e *RefusedError) Unwrap() error { return e.Reason.sentinel() }

// Timeout returns false.
func (e *RefusedError) Timeout() bool { return false }

// Temporary returns true. With Timeout it makes the error a [net.Error].
func (e *RefusedError) Temporary() bool { return true }

// A TimeoutError is one of steady's timeouts. It also matches [context.DeadlineExceeded].
type TimeoutError struct {
	Reason Reason        // ReasonTotalTimeout, ReasonAttemptTimeout or ReasonBodyIdleTimeout
	Key    string        // the host, or what the key function returned
	Limit  time.Duration // the timeout that ran out

	// How the call's previous attempt failed, if there was one.
	LastStatus int
	LastErr    error

	stream  bool
	isCause bool // this very value ended an attempt's context
}

func (e *TimeoutError) Error() string {
	option := "TotalTimeout"
	switch {
	case e.Reason == ReasonAttemptTimeout:
		option = "AttemptTimeout"
	case e.Reason == ReasonBodyIdleTimeout && e.stream:
		option = "StreamIdleTimeout"
	case e.Reason == ReasonBodyIdleTimeout:
		option = "BodyIdleTimeout"
	}
	return fmt.Sprintf("%v for %q (%s is %v)%s", e.Unwrap(), e.Key, option, e.Limit, describeLast(e.LastStatus, e.LastErr))
}

// Unwrap returns the Err value for the Reason.
func (e *TimeoutError) Unwrap() error { return e.Reason.sentinel() }

// Is reports whether target is [context.DeadlineExceeded].
func (e *TimeoutError) Is(target error) bool { return target == context.DeadlineExceeded }

// Timeout returns true.
func (e *TimeoutError) Timeout() bool { return true }

// Temporary returns true. With Timeout it makes the error a [net.Error].
func (e *TimeoutError) Temporary() bool { return true }

func describeLast(status int, err error) string {
	switch {
	case status != 0:
		return fmt.Sprint("; last failure: status ", status)
	case err != nil:
		return "; last failure: " + string(reasonFor(err))
	}
	return ""
}
