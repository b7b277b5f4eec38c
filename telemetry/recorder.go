package telemetry

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/metric"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/strategies"
)

// buckets, in seconds, are those advised for HTTP clients, and go on past the default total timeout.
var buckets = []float64{0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 15, 30, 60}

// A recorder turns each event into one measurement.
type recorder struct {
	calls, attempts, waits metric.Float64Histogram
	counters               map[strategies.EventKind]metric.Int64Counter
	routes                 *routes
}

func newRecorder(meter metric.Meter) (*recorder, error) {
	var err error
	histogram := func(name, description string) metric.Float64Histogram {
		instrument, problem := meter.Float64Histogram(name,
			metric.WithUnit("s"), metric.WithDescription(description), metric.WithExplicitBucketBoundaries(buckets...))
		err = errors.Join(err, problem)
		return instrument
	}
	counter := func(name, unit, description string) metric.Int64Counter {
		instrument, problem := meter.Int64Counter(name, metric.WithUnit(unit), metric.WithDescription(description))
		err = errors.Join(err, problem)
		return instrument
	}
	r := &recorder{
		calls:    histogram("steady.call.duration", "Duration of calls until the response headers, across attempts and waits."),
		attempts: histogram("steady.attempt.duration", "Duration of single attempts until the response headers."),
		waits:    histogram("steady.wait.duration", "Duration of waits for a concurrency permit or a rate limit."),
		counters: map[strategies.EventKind]metric.Int64Counter{
			strategies.EventRetry:         counter("steady.retries", "{retry}", "Decisions to retry, by the reason of the failure."),
			strategies.EventRetryWithheld: counter("steady.retries.withheld", "{retry}", "Transient failures that were not retried, by the reason why not."),
			strategies.EventRefusal:       counter("steady.refusals", "{refusal}", "Attempts that a breaker or a limit kept from being sent."),
			strategies.EventTimeout:       counter("steady.timeouts", "{timeout}", "Total, attempt and body idle timeouts."),
			strategies.EventHedge:         counter("steady.hedges", "{hedge}", "Attempts started to race a slow one."),
			strategies.EventFailover:      counter("steady.failovers", "{failover}", "Attempts sent to another endpoint than the first choice."),
			strategies.EventFallback:      counter("steady.fallbacks", "{fallback}", "Failures and refusals that a fallback answered."),
			strategies.EventResume:        counter("steady.resumes", "{resume}", "Broken response bodies that were asked for again."),
			strategies.EventUntracked:     counter("steady.calls.untracked", "{call}", "Calls without per-host state, because MaxKeys were all in use."),
			strategies.EventTransition:    counter("steady.breaker.transitions", "{transition}", "Changes of a circuit breaker's state."),
		},
		routes: newRoutes(),
	}
	return r, err
}

func (r *recorder) record(ctx context.Context, e *steady.Event) {
	series := r.routes.seriesFor(e)
	switch e.Kind {
	case strategies.EventDone:
		r.calls.Record(ctx, e.Duration.Seconds(), series.record...)
	case strategies.EventAttempt:
		r.attempts.Record(ctx, e.Duration.Seconds(), series.record...)
	case strategies.EventWait:
		r.waits.Record(ctx, e.Duration.Seconds(), series.record...)
	default:
		if counter, ok := r.counters[e.Kind]; ok {
			counter.Add(ctx, 1, series.add...)
		}
	}
}
