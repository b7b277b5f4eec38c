package admin_test

import (
	"html"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady/admin"
	"github.com/steady-http/steady/strategies"
)

// matches returns the first group of each match, unescaped.
func matches(page, pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(page, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

// rows returns the text of each host's row.
func rows(page string) (texts []string) {
	for _, row := range regexp.MustCompile(`(?s)<th scope="row">.*?</tr>`).FindAllString(page, -1) {
		text := regexp.MustCompile(`<[^>]*>`).ReplaceAllString(row, " ")
		texts = append(texts, html.UnescapeString(strings.Join(strings.Fields(text), " ")))
	}
	return texts
}

func TestPageTellsEachState(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDependency(t, "inventory", brittle)
		d.trip(hostA, hostB)
		require.NoError(t, d.Breakers().Isolate("db"))
		time.Sleep(time.Minute)
		d.set(hangs, hostB)
		go d.call(t.Context(), hostB)
		d.trip(hostC)
		d.callHosts(1)
		time.Sleep(50 * time.Millisecond)

		h := newHandler(t, sourceOf(d, newDependency(t, "")), admin.Options{})
		page := ask(h, "GET /").Body.String()
		assert.Equal(t, []string{
			"https://a.test:443 open down 1m0s – 0 next call",
			"https://b.test:443 half-open down 1m0s probes so far: 1 1 –",
			"https://c.test:443 open down 0s 100% of 1 0 in 0.2 s",
			"db isolated for 1m0s – 0 –",
			"https://host-0000.test:443 closed 0% of 1 0 –",
		}, rows(page))
		for _, want := range []string{"2 open", "1 half-open", "1 isolated", "1 closed", "1 in flight, 0 queued", "(unnamed)", "No host has been called yet.", ">read-only<"} {
			assert.Contains(t, page, want)
		}
		assert.NotContains(t, page, "<button")
		for _, spelling := range []string{"half-open", "half_open"} {
			assert.Equal(t, rows(page)[1:2], rows(ask(h, "GET /?q="+spelling).Body.String()))
		}
	})
}

func TestPagesReachEveryHostOnce(t *testing.T) {
	d := newDependency(t, "a&b", brittle)
	d.callHosts(420)
	d.trip(numberedHost(419))
	h := newHandler(t, sourceOf(d), anyone)

	var keys []string
	for next := []string{""}; len(next) > 0; {
		page := ask(h, "GET /"+next[0]).Body.String()
		onPage := matches(page, `"row"><bdi>(.*?)</bdi>`)
		require.LessOrEqual(t, len(onPage), 50)
		keys, next = append(keys, onPage...), matches(page, `rel="next" href="(.*?)"`)
	}
	want := []string{numberedHost(419)}
	for i := range 419 {
		want = append(want, numberedHost(i))
	}
	assert.Equal(t, want, keys)
	assert.Contains(t, ask(h, "GET /?page=9223372036854775807").Body.String(), "401–420 of 420 hosts")
	assert.Contains(t, ask(h, "GET /?q=nothing").Body.String(), "No host matches.")
}

func TestHostileNamesStayTextAndReachTheAPIIntact(t *testing.T) {
	for key, shown := range map[string]string{
		`<img src=x onerror=alert(1)>`: `<img src=x onerror=alert(1)>`,
		`"'></script>{{.}}`:            `"'></script>{{.}}`,
		"a&all=true#+%41;é":            "a&all=true#+%41;é",
		"line\r\nbreak\x00":            `"line\r\nbreak\x00"`,
		"evil\u202etxt":                `"evil\u202etxt"`,
		"bad\xffbyte":                  `"bad\xffbyte"`,
		"padded ":                      `"padded "`,
	} {
		d := newDependency(t, key)
		require.NoError(t, d.Breakers().Reset(key))
		h := newHandler(t, sourceOf(d), anyone)
		w := ask(h, "GET /")
		page := w.Body.String()
		assert.Equal(t, []string{shown, shown}, matches(page, `<bdi>([^<]*)</bdi>`))
		assert.Contains(t, w.Header().Get("Content-Security-Policy"), "default-src 'none'")

		for _, link := range matches(page, `<h2><a href="(.*?)"`) {
			assert.Equal(t, http.StatusOK, ask(h, "GET /"+link).Code)
		}
		buttons := matches(page, `<button value="(isolate.*?)"`)
		require.Len(t, buttons, 2)
		require.Equal(t, http.StatusOK, ask(h, "POST /api/"+buttons[1]).Code)
		assert.Equal(t, states{key: strategies.StateIsolated}, d.states())
		assert.False(t, d.Breakers().AllIsolated())
	}
}
