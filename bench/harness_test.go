package bench

import (
	"encoding/xml"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests check the instruments. They time nothing.

func shortOutage(servable float64) scenario {
	return scenario{
		name: "Down <&>", rate: 50, length: 2 * time.Second, fault: failing(1), servable: servable,
		warmUp: time.Second, coolDown: time.Second,
	}
}

func TestTallyOfABareClient(t *testing.T) {
	for _, servable := range []float64{0, 0.25, 1} {
		tr := simulate(t, shortOutage(servable), bare, 1)
		struck := tr.count(func(r request) bool { return during(r.at, tr.length) })
		require.InDelta(t, 100, struck, 30)

		got := tr.tally()
		assert.Equal(t, struck, got.failed)
		assert.Equal(t, struck, got.wasted)
		assert.Equal(t, servable*struck, got.lost)
		assert.InDelta(t, struck*serviceTime.Seconds(), got.waited, 1e-6)
	}
}

func TestFailuresOutsideTheFaultAreLost(t *testing.T) {
	tr := trace{scenario: shortOutage(0), calls: []call{
		{at: time.Second, sick: true},
		{at: time.Second},
		{at: time.Minute, sick: true},
	}}
	assert.Equal(t, 2.0, tr.tally().lost)
}

func TestEverySubjectRetriesThroughAShortFault(t *testing.T) {
	sc := shortOutage(1)
	sc.rate, sc.length, sc.warmUp = 100, 20*time.Millisecond, 5*time.Second
	for _, s := range outageSubjects {
		got := simulate(t, sc, s.wrap, 1).tally()
		assert.Positive(t, got.wasted, s.name)
		assert.Zero(t, got.failed, s.name)
	}
}

func TestQueueWorksThroughItsBacklog(t *testing.T) {
	serve := queueing(100, 10)(time.Second)
	assert.Equal(t, serviceTime+10*time.Millisecond, serve(-time.Second, nil).after)
	assert.Equal(t, serviceTime+100*time.Millisecond, serve(0, nil).after)
	assert.Equal(t, serviceTime+200*time.Millisecond, serve(0, nil).after)
}

func TestQuotaRenewsEachSecond(t *testing.T) {
	serve := quota(1)(time.Minute)
	assert.Equal(t, http.StatusOK, serve(0, nil).status)
	assert.Equal(t, http.StatusTooManyRequests, serve(time.Second-1, nil).status)
	assert.Equal(t, http.StatusOK, serve(time.Second, nil).status)
}

func TestChartShowsTheFault(t *testing.T) {
	tr := simulate(t, shortOutage(1), bare, 1)
	assert.Equal(t, []float64{100, 0, 0, 100}, tr.timeline(secondsBefore + 3).success[secondsBefore-1:])

	var svg struct {
		Title  string     `xml:"title"`
		Panels []struct{} `xml:"g"`
	}
	require.NoError(t, xml.Unmarshal(chart([]string{"one", "two"}, []trace{tr, tr}), &svg))
	assert.Equal(t, tr.name, svg.Title)
	assert.Len(t, svg.Panels, 4)
}

func TestEveryContestDoesWhatItSays(t *testing.T) {
	for _, c := range slices.Concat(overheadContests(3), layerContests(), stackContests(), bodyContests(), functionContests(), adminContests(1, 20, 20)) {
		t.Run(c.label, func(t *testing.T) {
			for column, w := range c.enter(t) {
				for range 50 {
					require.NoError(t, w[0](), column)
				}
			}
		})
	}
}

func TestAddedIsTheMedianOfDifferencesWithinRounds(t *testing.T) {
	assert.Equal(t, cost{ns: 5, allocs: 1}, added([]cost{{15, 3}, {104, 3}, {900, 3}}, []cost{{10, 2}, {100, 2}, {10, 2}}))
}

func TestBrokenDownloadNeedsResuming(t *testing.T) {
	assert.False(t, fetchBrokenFile(t, bare, 4<<20).intact)
	resumed := fetchBrokenFile(t, resuming, 4<<20)
	assert.True(t, resumed.intact)
	assert.Equal(t, 1+downloadCuts, resumed.requests)
}

func TestFillReplacesOnlyItsSection(t *testing.T) {
	got, err := fill("a\n<!-- begin x -->\nold\n<!-- end x -->\nb", "x", "new\n")
	require.NoError(t, err)
	assert.Equal(t, "a\n<!-- begin x -->\n\nnew\n\n<!-- end x -->\nb", got)
	_, err = fill("a", "x", "new")
	assert.ErrorContains(t, err, `"x"`)
}

func TestPageHasEverySectionAndChart(t *testing.T) {
	page := string(must(os.ReadFile(pagePath)))
	for _, s := range sections {
		_, err := fill(page, s.name, "")
		assert.NoError(t, err)
	}
	for _, sc := range slices.Concat(mainOutages, furtherOutages) {
		if sc.chart != "" {
			assert.Contains(t, page, "(charts/"+sc.chart+".svg)")
			assert.FileExists(t, filepath.Join(chartDir, sc.chart+".svg"))
		}
	}
}
