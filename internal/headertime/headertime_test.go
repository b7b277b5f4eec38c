package headertime

import (
	"math"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestCount(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"0": 0, "007": 7 * time.Second, "1.5": 1500 * time.Millisecond, ".25": 250 * time.Millisecond,
		"2000000001": 2000000001 * time.Second, "9223372037": math.MaxInt64, strings.Repeat("9", 400): math.MaxInt64,
	} {
		got, ok := Count(value, time.Second)
		assert.True(t, ok, value)
		assert.Equal(t, want, got, value)
	}
	for _, value := range []string{"", ".", "1.2.3", "-1", "+1", "1e3", "0x10", "1_000", "1 2", "Inf", "NaN", "5s"} {
		_, ok := Count(value, time.Second)
		assert.False(t, ok, value)
	}
}

func TestUntil(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		then := time.Now().Add(time.Minute)
		for date, want := range map[string]time.Duration{
			"": time.Minute, "nonsense": time.Minute,
			then.Add(-time.Hour).UTC().Format(http.TimeFormat): time.Hour,
			then.Add(time.Hour).UTC().Format(http.TimeFormat):  0,
		} {
			assert.Equal(t, want, Until(then, http.Header{"Date": {date}}), date)
		}
	})
}
