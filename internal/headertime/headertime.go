// Package headertime reads the waits that servers state in response headers.
package headertime

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/steady-http/steady/internal/clock"
)

// Count reads an unsigned decimal number of units. The result saturates.
func Count(value string, unit time.Duration) (time.Duration, bool) {
	value = strings.TrimSpace(value)
	if value == "" || strings.Trim(value, "0123456789.") != "" {
		return 0, false
	}
	count, err := strconv.ParseFloat(value, 64)
	if errors.Is(err, strconv.ErrSyntax) {
		return 0, false
	}
	return clock.Scale(unit, count), true
}

// Until returns the time left until t on the server's clock, or on ours if the
// response has no Date.
func Until(t time.Time, header http.Header) time.Duration {
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(0, t.Sub(now))
}
