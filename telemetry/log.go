package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/strategies"
)

// Log writes failures, and what the transport does about them, to logger. Nil
// means [slog.Default]. A call that simply succeeds writes nothing.
//
// Lines with the same message, key and reason are written once in 30 seconds, and
// the next one says how many were suppressed. A breaker that was logged as open
// is logged again as soon as it closes.
func Log(logger *slog.Logger) steady.Option {
	return func(o *steady.Options) {
		o.Observers = append(o.Observers, (&eventLog{logger: logger}).observe)
	}
}

type eventLog struct {
	logger   *slog.Logger
	throttle throttle
}

func (l *eventLog) observe(ctx context.Context, e steady.Event) {
	level, message := lineFor(&e)
	if message == "" {
		return
	}
	logger := cmp.Or(l.logger, slog.Default())
	if !logger.Enabled(ctx, level) {
		return
	}
	suppressed, ok := l.throttle.allow(&e, time.Now())
	if !ok {
		return
	}
	all := fields(&e)
	if suppressed > 0 {
		all = append(all, slog.Int("suppressed", suppressed))
	}
	logger.LogAttrs(ctx, level, message, all...)
}

// lineFor returns no message for an event that is routine, or that another line covers.
func lineFor(e *steady.Event) (slog.Level, string) {
	switch e.Kind {
	case strategies.EventDone:
		if e.Outcome == strategies.OutcomeFailed {
			return slog.LevelWarn, "steady: call failed"
		}
	case strategies.EventRefusal:
		return slog.LevelWarn, "steady: call refused"
	case strategies.EventTimeout:
		return slog.LevelWarn, "steady: timeout"
	case strategies.EventFallback:
		return slog.LevelWarn, "steady: fallback answered"
	case strategies.EventUntracked:
		return slog.LevelWarn, "steady: call untracked, MaxKeys are all in use"
	case strategies.EventRetry:
		return slog.LevelInfo, "steady: retrying"
	case strategies.EventRetryWithheld:
		return slog.LevelInfo, "steady: not retrying"
	case strategies.EventFailover:
		return slog.LevelInfo, "steady: failing over"
	case strategies.EventResume:
		return slog.LevelInfo, "steady: resuming body"
	case strategies.EventHedge:
		return slog.LevelDebug, "steady: hedging"
	case strategies.EventWait:
		return slog.LevelDebug, "steady: call waited"
	case strategies.EventTransition:
		switch e.To {
		case strategies.StateOpen:
			return slog.LevelWarn, "steady: breaker open"
		case strategies.StateIsolated:
			return slog.LevelWarn, "steady: breaker isolated"
		case strategies.StateClosed:
			return slog.LevelInfo, "steady: breaker closed"
		}
	}
	return 0, ""
}
