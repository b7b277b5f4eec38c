package classify_test

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady/classify"
)

const serverDate = "Sun, 06 Nov 1994 08:49:30 GMT"

var retryAfterCases = []struct {
	value, milliseconds, date string
	want                      time.Duration
	ok                        bool
}{
	{"120", "", "", 2 * time.Minute, true},
	{"0", "", "", 0, true},
	{" 0.25 ", "", "", 250 * time.Millisecond, true},
	{strings.Repeat("9", 400), "", "", math.MaxInt64, true},
	{"9", "1500", "", 1500 * time.Millisecond, true},
	{"9", "soon", "", 9 * time.Second, true},
	{"Sun, 06 Nov 1994 08:49:37 GMT", "", serverDate, 7 * time.Second, true},
	{"Sunday, 06-Nov-94 08:49:37 GMT", "", serverDate, 7 * time.Second, true},
	{"Sun Nov  6 08:49:37 1994", "", serverDate, 7 * time.Second, true},
	{"Sun, 06 Nov 1994 08:49:00 GMT", "", serverDate, 0, true},
	{"Fri, 31 Dec 9999 23:59:59 GMT", "", serverDate, math.MaxInt64, true},
	{"Sat, 01 Jan 2000 00:00:07 GMT", "", "", 7 * time.Second, true}, // on a bubble's clock
	{"", "", "", 0, false},
	{"-1", "-1", "", 0, false},
	{"NaN", "Inf", "", 0, false},
	{"tomorrow", "", serverDate, 0, false},
}

func retryAfter(value, milliseconds, date string) (time.Duration, bool) {
	return classify.RetryAfter(http.Header{"Retry-After": {value}, "Retry-After-Ms": {milliseconds}, "Date": {date}})
}

func TestRetryAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, c := range retryAfterCases {
			wait, ok := retryAfter(c.value, c.milliseconds, c.date)
			assert.Equal(t, c.want, wait, "%+v", c)
			assert.Equal(t, c.ok, ok, "%+v", c)
		}
	})
}

func FuzzRetryAfter(f *testing.F) {
	for _, c := range retryAfterCases {
		f.Add(c.value, c.milliseconds, c.date)
	}
	f.Fuzz(func(t *testing.T, value, milliseconds, date string) {
		wait, ok := retryAfter(value, milliseconds, date)
		require.GreaterOrEqual(t, wait, time.Duration(0))
		require.True(t, ok || wait == 0)
		if seconds, err := strconv.ParseUint(value, 10, 31); err == nil && milliseconds == "" {
			require.True(t, ok)
			require.Equal(t, time.Duration(seconds)*time.Second, wait)
		}
	})
}
