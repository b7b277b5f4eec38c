package strategies

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/steady-http/steady/classify"
)

// An Observer is told what the layers do. It runs on the goroutine that did it,
// outside every lock, so it should be quick and must be safe for concurrent use.
// The context is the caller's, or the background for a manual transition.
type Observer func(ctx context.Context, event Event)

// An Event is one thing that happened. It holds no path, query, header, body or
// error text. Each [EventKind] lists the fields that it sets beyond the first five.
type Event struct {
	Kind      EventKind
	Client    string // the transport's name
	Key       string // the host, or what the key function returned
	Method    string // empty for Do and for manual transitions
	Operation string // from RequestOptions

	Attempt  int // counted from 1
	Status   int // zero if there was no response
	Verdict  classify.Verdict
	Reason   Reason
	Outcome  Outcome
	Duration time.Duration
	From, To State
}

// An EventKind says what an [Event] is about.
type EventKind string

const (
	// EventAttempt is an attempt that has ended: Attempt, Status, Verdict, Reason, Duration.
	EventAttempt EventKind = "attempt"
	// EventRetry is the decision to retry: the Attempt, Status and Reason of the failure, and the wait as Duration.
	EventRetry EventKind = "retry"
	// EventRetryWithheld is a transient failure that is not retried: Attempt, Status, and as Reason why not.
	EventRetryWithheld EventKind = "retry_withheld"
	// EventWait is a wait for a permit or a token that has ended: Reason, Duration.
	EventWait EventKind = "wait"
	// EventRefusal is an attempt that was not sent: Reason, and as Duration when to try again.
	EventRefusal EventKind = "refusal"
	// EventTimeout is one of our timeouts: Reason, and its length as Duration.
	EventTimeout EventKind = "timeout"
	// EventHedge is a hedge that starts: as Duration, how long after the first attempt.
	EventHedge EventKind = "hedge"
	// EventFailover is an attempt that goes to Key in place of the endpoint that would come first.
	EventFailover EventKind = "failover"
	// EventFallback is a fallback's answer: its Status, and the Reason of the failure that it replaces.
	EventFallback EventKind = "fallback"
	// EventResume is a broken body that is asked for again: the Reason why it broke.
	EventResume EventKind = "resume"
	// EventTransition is a breaker that changes state: From, To.
	EventTransition EventKind = "transition"
	// EventUntracked is a call that runs without per-host state, because MaxKeys are all in use.
	EventUntracked EventKind = "untracked"
	// EventDone ends each call, at its response headers: Outcome, Status, Reason, Duration, and as Attempt how many there were.
	EventDone EventKind = "done"
)

// An Outcome is how a call ended.
type Outcome string

// The outcomes.
const (
	OutcomeSuccess   Outcome = "success"   // a healthy answer, 404 included
	OutcomeRecovered Outcome = "recovered" // a healthy answer to a retry
	OutcomeFailed    Outcome = "failed"
	OutcomeRefused   Outcome = "refused"
	OutcomeFallback  Outcome = "fallback"
	OutcomeCanceled  Outcome = "canceled" // by the caller
)

// A Reason is a cause, from a fixed set that suits a metric's label.
type Reason string

// Why an attempt or a call failed.
const (
	ReasonStatus           Reason = "status"
	ReasonRetryAfter       Reason = "retry_after" // a status that says when to come back
	ReasonDNS              Reason = "dns"
	ReasonConnect          Reason = "connect"
	ReasonTLS              Reason = "tls"
	ReasonError            Reason = "error"   // any other error
	ReasonRequest          Reason = "request" // the caller's body, GetBody or Prepare failed
	ReasonCanceled         Reason = "canceled"
	ReasonDeadline         Reason = "deadline" // the caller's
	ReasonTotalTimeout     Reason = "total_timeout"
	ReasonAttemptTimeout   Reason = "attempt_timeout"
	ReasonBodyIdleTimeout  Reason = "body_idle_timeout"
	ReasonCircuitOpen      Reason = "circuit_open"
	ReasonConcurrencyLimit Reason = "concurrency_limit"
	ReasonRateLimit        Reason = "rate_limit"
)

// Why a retry was withheld. So can be [ReasonCircuitOpen], [ReasonRateLimit],
// [ReasonRequest] and the caller's giving up.
const (
	ReasonMaxRetries    Reason = "max_retries"
	ReasonUnsafe        Reason = "unsafe"        // a write that may not be repeated
	ReasonOneShotBody   Reason = "one_shot_body" // a body without GetBody
	ReasonNested        Reason = "nested"        // an outer transport does the retrying
	ReasonMaxRetryAfter Reason = "max_retry_after"
	ReasonNoTime        Reason = "no_time"
	ReasonBudget        Reason = "budget"
)

func (r Reason) refusal() bool {
	return r == ReasonCircuitOpen || r == ReasonConcurrencyLimit || r == ReasonRateLimit
}

func (c *call) emit(e Event) {
	if c.observed {
		c.deliver(e)
	}
}

func (c *call) deliver(e Event) {
	if e.Key == "" && c.host != nil {
		e.Key = c.host.Key
	}
	e.Client, e.Operation = c.stack.config.Name, c.options.Operation
	if c.function == nil {
		e.Method = cmp.Or(c.method, http.MethodGet)
	}
	if c.report != nil {
		c.report.add(e)
	}
	notify(c.ctx, c.stack.config.Observers, e)
}

// reportBodyTimeout tells of a timeout that comes when the call's record is gone.
func (a *attempt) reportBodyTimeout(timeout *TimeoutError) {
	if a.observedBy != nil {
		config := &a.observedBy.config
		notify(context.WithoutCancel(a.Context), config.Observers, Event{
			Kind: EventTimeout, Client: config.Name, Key: timeout.Key, Method: cmp.Or(a.req.Method, http.MethodGet),
			Operation: optionsFrom(a.Context).Operation, Reason: timeout.Reason, Duration: timeout.Limit,
		})
	}
}

func notify(ctx context.Context, observers []Observer, e Event) {
	for _, observe := range observers {
		observe(ctx, e)
	}
}
