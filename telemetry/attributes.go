package telemetry

import (
	"cmp"
	"net/http"
	"strconv"
	"unicode/utf8"

	"go.opentelemetry.io/otel/attribute"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/strategies"
)

const (
	attrClient    attribute.Key = "client"
	attrKey       attribute.Key = "key"
	attrMethod    attribute.Key = "http.request.method"
	attrOperation attribute.Key = "operation"
	attrOutcome   attribute.Key = "outcome"
	attrVerdict   attribute.Key = "verdict"
	attrErrorType attribute.Key = "error.type"
	attrReason    attribute.Key = "reason"
	attrState     attribute.Key = "state"
	attrFrom      attribute.Key = "from"
	attrTo        attribute.Key = "to"
)

const (
	// other stands for all values past a cap.
	other = "_OTHER"
	// maxText is in bytes. No key is longer.
	maxText = 300
)

// text makes a string from outside fit to export: one invalid byte can fail a
// whole scrape or batch. Quoting, unlike replacing, keeps different keys apart.
func text(s string) string {
	switch {
	case len(s) > maxText:
		return other
	case !utf8.ValidString(s):
		return strconv.Quote(s)
	}
	return s
}

// A detail is the attributes that tell one route's series apart. Those without a value are left out.
type detail [2]struct {
	key   attribute.Key
	value string
}

func detailOf(e *steady.Event) detail {
	switch e.Kind {
	case strategies.EventDone:
		return detail{{attrOutcome, string(e.Outcome)}, {attrErrorType, errorType(e)}}
	case strategies.EventAttempt:
		return detail{{attrVerdict, e.Verdict.String()}, {attrErrorType, errorType(e)}}
	case strategies.EventTransition:
		return detail{{attrFrom, string(e.From)}, {attrTo, string(e.To)}}
	default:
		return detail{{attrReason, string(e.Reason)}}
	}
}

// errorType follows OpenTelemetry: a failing status as a number, and nothing for
// a success or the caller's cancellation.
func errorType(e *steady.Event) string {
	switch {
	case e.Reason == strategies.ReasonCanceled:
		return ""
	case e.Reason != strategies.ReasonStatus && e.Reason != strategies.ReasonRetryAfter:
		return string(e.Reason)
	case e.Outcome == strategies.OutcomeFallback:
		return string(e.Reason) // the status is the fallback's
	}
	return cmp.Or(statusNumbers[e.Status], other)
}

// statusNumbers holds the registered statuses, since a server can make up hundreds of others.
var statusNumbers = func() map[int]string {
	numbers := map[int]string{}
	for status := range 600 {
		if http.StatusText(status) != "" {
			numbers[status] = strconv.Itoa(status)
		}
	}
	return numbers
}()
