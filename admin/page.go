package admin

import (
	"bytes"
	"crypto/sha256"
	_ "embed" // the page's three files
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/steady-http/steady/strategies"
)

// hostsPerPage bounds the page for each client, however many hosts it has.
const hostsPerPage = 50

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS template.CSS
	//go:embed page.js
	pageJS template.JS

	pageTemplate = sync.OnceValue(func() *template.Template {
		return template.Must(template.New("page").Parse(pageHTML))
	})
	// pagePolicy lets nothing run or load but the page's own style and script, and
	// keeps its buttons out of other sites' frames.
	pagePolicy = sync.OnceValue(func() string {
		return "default-src 'none'; style-src " + hashSource(string(pageCSS)) + "; script-src " + hashSource(string(pageJS)) +
			"; img-src data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
	})
)

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

type page struct {
	CSS       template.CSS
	JS        template.JS
	Writable  bool
	OneClient bool
	Search    string
	Time      string
	Sections  []section
}

// A section is one client, and one page of its hosts.
type section struct {
	clientView
	Label                string
	Target               string // the query that names the client
	Rows                 []row
	First, Last, Matches int
	Previous, Next       string // links; empty at either end
}

type row struct {
	hostView
	Label, Target, StateLabel, Age, Rate, NextProbe string
}

func (h *handler) servePage(w http.ResponseWriter, r *http.Request) {
	if !allow(w, r, http.MethodGet, http.MethodHead) {
		return
	}
	query := r.URL.Query()
	f, err := parseFilter(h.source, query)
	if err != nil {
		fail(w, http.StatusNotFound, err.Error())
		return
	}
	number := 1
	if query.Has("page") {
		if number, err = strconv.Atoi(query.Get("page")); err != nil || number < 1 {
			fail(w, http.StatusBadRequest, "page must be a whole number from 1")
			return
		}
	}

	p := page{
		CSS: pageCSS, JS: pageJS, Writable: h.authorize != nil,
		OneClient: query.Has("client"), Search: query.Get("q"), Time: time.Now().UTC().Format("15:04:05 MST"),
	}
	for _, c := range f.clients {
		p.Sections = append(p.Sections, newSection(c, f, number))
	}
	var body bytes.Buffer
	if err := pageTemplate().Execute(&body, p); err != nil {
		fail(w, http.StatusInternalServerError, err.Error())
		return
	}
	setContentType(w, "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", pagePolicy())
	_, _ = body.WriteTo(w) // it fails only if the reader has gone
}

func newSection(c client, f filter, number int) section {
	view, breakers := c.view(f)
	s := section{clientView: view, Label: label(c.name), Target: "client=" + url.QueryEscape(c.name), Matches: len(breakers)}

	// The list may have shrunk since the link was made.
	pages := max(1, (len(breakers)+hostsPerPage-1)/hostsPerPage)
	number = min(number, pages)
	link := func(n int) string { return fmt.Sprintf("?%s&q=%s&page=%d", s.Target, url.QueryEscape(f.search), n) }
	if number > 1 {
		s.Previous = link(number - 1)
	}
	if number < pages {
		s.Next = link(number + 1)
	}

	skip := (number - 1) * hostsPerPage
	for _, host := range worstFirst(breakers, skip, hostsPerPage) {
		s.Rows = append(s.Rows, newRow(host, s.Target))
	}
	s.First, s.Last = skip+1, skip+len(s.Rows)
	return s
}

func newRow(host hostView, client string) row {
	// Escaped for a query, a key reaches the API byte for byte. As HTML it would not.
	r := row{
		hostView: host, Label: label(host.Key), Target: client + "&key=" + url.QueryEscape(host.Key),
		StateLabel: strings.ReplaceAll(string(host.State), "_", "-"),
	}
	if !host.Since.IsZero() {
		r.Age = "for "
		if host.State == strategies.StateOpen || host.State == strategies.StateHalfOpen {
			r.Age = "down " // the age is that of the outage, not of the state
		}
		r.Age += max(0, time.Since(host.Since)).Truncate(time.Second).String()
	}
	if host.Attempts > 0 {
		r.Rate = fmt.Sprintf("%.0f%%", 100*host.FailureRate)
	}
	switch in := host.NextProbeIn; {
	case in == nil:
	case *in == 0:
		r.NextProbe = "next call"
	default:
		r.NextProbe = fmt.Sprintf("in %.1f s", max(0.1, *in))
	}
	return r
}

// label spells out what a browser would hide or obey, such as a line break or a
// change of direction, so that one key cannot pass for another.
func label(text string) string {
	if text == "" {
		return "(unnamed)"
	}
	if !utf8.ValidString(text) || strings.TrimSpace(text) != text || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
