// Package quota follows the request quota that a server reports in its headers.
package quota

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/steady-http/steady/internal/headerlist"
	"github.com/steady-http/steady/internal/headertime"
)

// A Report is a server's word on its quota.
type Report struct {
	Remaining int           // requests left
	Reset     time.Duration // until there are more
	Refused   bool          // the request that brought it was over the quota; Parse cannot tell
}

// Parse reads the RateLimit header or the separate Remaining and Reset headers
// that came before it. Of several policies it returns the one closest to running
// out. Values that are malformed, or that come from a cache, are ignored.
func Parse(header http.Header) (tightest Report, found bool) {
	if age := header.Get("Age"); age != "" && age != "0" {
		return Report{}, false
	}
	consider := func(remaining, reset string) {
		r, ok := report(remaining, reset, header)
		if ok && (!found || r.Remaining < tightest.Remaining || r.Remaining == tightest.Remaining && r.Reset > tightest.Reset) {
			tightest, found = r, true
		}
	}
	for _, line := range header["Ratelimit"] {
		for policy := range headerlist.Split(line, ',') {
			consider(parameter(policy, ';', "r"), parameter(policy, ';', "t"))
		}
		consider(parameter(line, ',', "remaining"), parameter(line, ',', "reset"))
	}
	for _, names := range separateHeaders {
		consider(header.Get(names.remaining), header.Get(names.reset))
	}
	return tightest, found
}

var separateHeaders = []struct{ remaining, reset string }{
	{"Ratelimit-Remaining", "Ratelimit-Reset"},
	{"X-Ratelimit-Remaining", "X-Ratelimit-Reset"},
	{"X-Rate-Limit-Remaining", "X-Rate-Limit-Reset"},
	{"X-Ratelimit-Remaining-Requests", "X-Ratelimit-Reset-Requests"},
}

// unstatedReset is how soon to ask again a server that does not say.
const unstatedReset = time.Second

func report(remaining, reset string, header http.Header) (Report, bool) {
	if remaining == "" {
		return Report{}, false
	}
	left, err := strconv.ParseUint(remaining, 10, 31)
	wait, ok := unstatedReset, true
	if reset != "" {
		wait, ok = untilReset(reset, header)
	}
	return Report{Remaining: int(left), Reset: wait}, err == nil && ok
}

// Vendors disagree on what a reset is, but no window lasts fifteen years:
// a number that large is a Unix time, in seconds or in milliseconds.
const (
	leastUnixTime     = 5e8 * time.Millisecond
	leastFineUnixTime = 1e11 * time.Millisecond
)

func untilReset(value string, header http.Header) (time.Duration, bool) {
	// Read as milliseconds, all three kinds of number fit a Duration.
	number, ok := headertime.Count(value, time.Millisecond)
	switch {
	case !ok:
		wait, err := time.ParseDuration(value)
		return wait, err == nil && wait >= 0
	case number >= leastFineUnixTime:
		return headertime.Until(time.Unix(0, int64(number)), header), true
	case number >= leastUnixTime:
		return headertime.Until(time.UnixMicro(int64(number)), header), true
	}
	return number * 1000, true
}

func parameter(list string, separator byte, name string) string {
	for item := range headerlist.Split(list, separator) {
		if key, value, _ := strings.Cut(strings.TrimSpace(item), "="); key == name {
			return value
		}
	}
	return ""
}
