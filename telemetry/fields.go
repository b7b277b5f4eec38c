package telemetry

import (
	"log/slog"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/strategies"
)

// fields describes an event for a span or the log, without what it does not have.
func fields(e *steady.Event) []slog.Attr {
	all := make([]slog.Attr, 0, 10)
	addText := func(name, value string) {
		if value != "" {
			all = append(all, slog.String(name, text(value)))
		}
	}
	addNumber := func(name string, value int) {
		if value != 0 {
			all = append(all, slog.Int(name, value))
		}
	}
	addText("client", e.Client)
	addText("key", e.Key)
	if e.Kind == strategies.EventTransition {
		addText("from", string(e.From))
		addText("to", string(e.To))
		return all
	}
	addText("method", e.Method)
	addText("operation", e.Operation)
	addText("outcome", string(e.Outcome))
	if e.Kind == strategies.EventAttempt {
		addText("verdict", e.Verdict.String())
	}
	addNumber("attempt", e.Attempt)
	addNumber("status", e.Status)
	addText("reason", string(e.Reason))
	if e.Duration != 0 {
		all = append(all, slog.Duration("duration", e.Duration))
	}
	return all
}
