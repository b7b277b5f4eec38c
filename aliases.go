package steady

import (
	"net/http"

	"github.com/steady-http/steady/strategies"
)

// The names below come from package strategies, which describes them in full.
// They stand here so that everyday use needs one import.

// Match these with [errors.Is]. The first three are a [*RefusedError], the others a [*TimeoutError].
var (
	ErrCircuitOpen      = strategies.ErrCircuitOpen
	ErrConcurrencyLimit = strategies.ErrConcurrencyLimit
	ErrRateLimit        = strategies.ErrRateLimit
	ErrTotalTimeout     = strategies.ErrTotalTimeout
	ErrAttemptTimeout   = strategies.ErrAttemptTimeout
	ErrBodyIdleTimeout  = strategies.ErrBodyIdleTimeout
)

type (
	// A RefusedError is an attempt that was not sent. It says when to try again.
	RefusedError = strategies.RefusedError
	// A TimeoutError is one of the transport's timeouts. It also matches context.DeadlineExceeded.
	TimeoutError = strategies.TimeoutError
	// An OptionError is one invalid setting.
	OptionError = strategies.OptionError

	// RequestOptions change single calls, through [PerRequest].
	RequestOptions = strategies.RequestOptions
	// A Report tells what happened to a call.
	Report = strategies.Report
	// An Observer is told of each [Event].
	Observer = strategies.Observer
	// An Event is one thing that happened.
	Event = strategies.Event

	// Breakers lists, isolates and resets circuit breakers.
	Breakers = strategies.Breakers
	// BreakerStatus is one breaker at one moment.
	BreakerStatus = strategies.BreakerStatus
	// A Layer adds one behaviour to a RoundTripper. See [Compose].
	Layer = strategies.Layer
	// LayerFunc makes a Layer of a function.
	LayerFunc = strategies.LayerFunc
	// An Endpoint is one of [Options.Endpoints].
	Endpoint = strategies.Endpoint
	// Writes says which requests with an unsafe method may be sent again.
	Writes = strategies.Writes
)

// The steps of Retry.Writes. Each includes the ones before it.
const (
	WritesNever      = strategies.WritesNever      // safe methods only
	WritesUnsent     = strategies.WritesUnsent     // writes that provably never left
	WritesIdempotent = strategies.WritesIdempotent // PUT, DELETE, and those with an Idempotency-Key
	WritesAlways     = strategies.WritesAlways
)

// The kinds of Retry.Backoff.
const (
	BackoffExponential = strategies.BackoffExponential
	BackoffLinear      = strategies.BackoffLinear
	BackoffConstant    = strategies.BackoffConstant
)

// The states of a breaker.
const (
	StateClosed   = strategies.StateClosed
	StateOpen     = strategies.StateOpen
	StateHalfOpen = strategies.StateHalfOpen
	StateIsolated = strategies.StateIsolated
)

// How a call ended, in its [Report].
const (
	OutcomeSuccess   = strategies.OutcomeSuccess
	OutcomeRecovered = strategies.OutcomeRecovered // by a retry
	OutcomeFailed    = strategies.OutcomeFailed
	OutcomeRefused   = strategies.OutcomeRefused
	OutcomeFallback  = strategies.OutcomeFallback
	OutcomeCanceled  = strategies.OutcomeCanceled
)

// IsFallback reports whether a response came from [Options.Fallback].
func IsFallback(resp *http.Response) bool { return strategies.IsFallback(resp) }
