package quota

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestParse(t *testing.T) {
	const date = "Tue, 14 Nov 2023 22:13:20 GMT" // Unix time 1700000000
	separate := func(remaining, reset string) http.Header {
		return http.Header{"X-Ratelimit-Remaining": {remaining}, "X-Ratelimit-Reset": {reset}, "Date": {date}}
	}
	for name, c := range map[string]struct {
		header    http.Header
		remaining int
		reset     time.Duration
	}{
		"structured":        {http.Header{"Ratelimit": {`"default";r=50;t=30`}}, 50, 30 * time.Second},
		"tightest policy":   {http.Header{"Ratelimit": {`"day";r=900;t=5000, "minute";r=3;t=20`, `"hour";r=3;t=600`}}, 3, 10 * time.Minute},
		"a name that lies":  {http.Header{"Ratelimit": {`"a;r=0,b";r=7;t=2;pk=:cg==:`}}, 7, 2 * time.Second},
		"no reset":          {http.Header{"Ratelimit": {`"default";r=0`}}, 0, time.Second},
		"dictionary":        {http.Header{"Ratelimit": {"limit=100, remaining=5, reset=9"}}, 5, 9 * time.Second},
		"hyphenated":        {http.Header{"X-Rate-Limit-Remaining": {"5"}, "X-Rate-Limit-Reset": {"9"}}, 5, 9 * time.Second},
		"fraction":          {separate("5", "0.25"), 5, 250 * time.Millisecond},
		"duration":          {separate("5", "6m0s"), 5, 6 * time.Minute},
		"Unix seconds":      {separate("5", "1700000060"), 5, time.Minute},
		"Unix milliseconds": {separate("5", "1700000002000"), 5, 2 * time.Second},
		"past":              {separate("5", "1600000000"), 5, 0},
	} {
		got, found := Parse(c.header)
		assert.True(t, found, name)
		assert.Equal(t, Report{Remaining: c.remaining, Reset: c.reset}, got, name)
	}
	for _, header := range []http.Header{
		nil, separate("-1", "5"), separate("many", "5"), separate("5", "-5s"), separate("5", "NaN"), separate("", "5"),
		{"Ratelimit": {`"default";t=3`}}, {"Ratelimit": {`"cached";r=0;t=3`}, "Age": {"2"}},
	} {
		_, found := Parse(header)
		assert.False(t, found, header)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`"default";r=50;t=30`, "5", "1700000060")
	f.Add(`limit=1, remaining=0, reset=99999999999999999999`, "2147483647", "6m0s")
	f.Add(`"\`, "0", "499999999.999")
	f.Fuzz(func(t *testing.T, structured, remaining, reset string) {
		report, found := Parse(http.Header{"Ratelimit": {structured}, "X-Ratelimit-Remaining": {remaining}, "X-Ratelimit-Reset": {reset}})
		if !found {
			assert.Zero(t, report)
			return
		}
		assert.GreaterOrEqual(t, report.Remaining, 0)
		assert.GreaterOrEqual(t, report.Reset, time.Duration(0))

		// Whatever a server says, a request can go again within the longest reset.
		ledger := reportedLedger(report)
		assert.GreaterOrEqual(t, ledger.Wait(start, 1000), time.Duration(0))
		assert.Positive(t, takeAll(ledger, start.Add(longestReset), 1))
	})
}
