package classify

import (
	"net/http"
	"time"

	"github.com/steady-http/steady/internal/headertime"
)

// RetryAfter returns how long a response asks its client to wait.
//
// Retry-After-Ms comes first. Retry-After holds seconds, whole or fractional,
// or a date in one of HTTP's three forms. A date is read against the response's
// Date, so that the two clocks need not agree; one in the past is a wait of
// zero. A wait too long for a Duration is the longest Duration.
func RetryAfter(header http.Header) (wait time.Duration, ok bool) {
	if wait, ok = headertime.Count(header.Get("Retry-After-Ms"), time.Millisecond); ok {
		return wait, true
	}
	value := header.Get("Retry-After")
	if wait, ok = headertime.Count(value, time.Second); ok || value == "" {
		return wait, ok
	}
	date, err := http.ParseTime(value)
	if err != nil {
		return 0, false
	}
	return headertime.Until(date, header), true
}
