package stale

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// headerOf reads lines of "Name: value", and keeps the spelling of the names.
func headerOf(lines string) http.Header {
	header := http.Header{}
	for line := range strings.Lines(lines) {
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		header[name] = append(header[name], value)
	}
	return header
}

func request(method, url, header string) *http.Request {
	req, err := http.NewRequest(method, url, nil)
	if err != nil {
		panic(err)
	}
	req.Header = headerOf(header)
	return req
}

func get(header string) *http.Request { return request(http.MethodGet, "http://a.test/", header) }

func response(status int, header, body string) *http.Response {
	return &http.Response{StatusCode: status, Header: headerOf(header), ContentLength: -1, Body: io.NopCloser(strings.NewReader(body))}
}

func read(resp *http.Response) string {
	if resp == nil {
		return ""
	}
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

func pass(s *Store, req *http.Request, resp *http.Response) {
	s.Observe(req, resp, s.Version())
	read(resp)
}

func TestWhatMayBeServed(t *testing.T) {
	const cc = "Cache-Control: "
	for name, c := range map[string]struct {
		first, told, second string // headers of the request, its response, and the request a minute later
		status              int
		partitioned, served bool
	}{
		"no directives":              {status: 429, served: true},
		"no-store":                   {told: cc + "max-age=600, No-Store"},
		"no-store asked":             {first: cc + "no-store"},
		"no-cache":                   {told: cc + "no-cache"},
		"no-cache asked":             {second: cc + "no-cache"},
		"younger one asked":          {second: cc + "max-age=59"},
		"quoted is no directive":     {told: cc + `ext="a, no-store"`, served: true},
		"must-revalidate":            {told: cc + "max-age=60, must-revalidate, stale-if-error=600"},
		"must-revalidate, but fresh": {told: cc + "max-age=61, must-revalidate", served: true},
		"aged on its way":            {told: cc + "max-age=100, must-revalidate\nAge: 50"},
		"older than MaxAge":          {told: "Age: 3590"},
		"proxy-revalidate":           {told: cc + "proxy-revalidate"},
		"s-maxage":                   {told: cc + "max-age=600, s-maxage=5"},
		"Expires":                    {told: cc + "must-revalidate\nExpires: Sat, 01 Jan 2000 00:02:00 GMT", served: true},
		"within stale-if-error":      {told: cc + "max-age=30, stale-if-error=30", status: 503, served: true},
		"past stale-if-error":        {told: cc + "max-age=30, stale-if-error=29"},
		"stale-if-error and 429":     {told: cc + "stale-if-error=600", status: 429},
		"stale-if-error asked":       {told: cc + "stale-if-error=600", second: cc + "stale-if-error=10"},
		"private":                    {told: cc + "private"},
		"private to a partition":     {told: cc + "private", partitioned: true, served: true},
		"authorized":                 {first: "Authorization: a", second: "Authorization: a"},
		"authorized and public":      {first: "Authorization: a", told: cc + "public", second: "Authorization: a", served: true},
		"other credentials":          {first: "Authorization: a", second: "Authorization: b", partitioned: true},
		"in another spelling":        {first: "authorization: a", second: "authorization: b", partitioned: true},
		"other cookies":              {first: "cookie: a"},
		"Vary matches":               {first: "Lang: fr", told: "Vary: x, lang", second: "Lang: fr", served: true},
		"Vary differs":               {first: "lang: fr", told: "Vary: Lang", second: "lang: de"},
		"Vary absent is not empty":   {told: "Vary: Lang", second: "Lang: "},
		"Vary *":                     {told: "Vary: *"},
		"Vary without end":           {told: "Vary: " + strings.Repeat("x,", maxVary)},
		"an encoding not asked for":  {first: "Accept-Encoding: br", told: "Content-Encoding: br"},
		"a range":                    {second: "Range: bytes=0-1"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := NewStore(1<<20, time.Hour, nil)
				if c.partitioned {
					s = NewStore(1<<20, time.Hour, func(*http.Request) string { return "tenant" })
				}
				pass(s, get(c.first), response(200, c.told, "good"))
				time.Sleep(time.Minute)
				assert.Equal(t, c.served, read(s.Serve(get(c.second), c.status)) == "good")
			})
		})
	}
}

func TestWhatOutdatesACopy(t *testing.T) {
	for _, c := range []struct {
		method string
		status int
		kept   bool
	}{
		{"PUT", 204, false}, {"POST", 303, false}, {"GET", 403, false}, {"GET", 404, false},
		{"PUT", 400, true}, {"HEAD", 200, true}, {"GET", 304, true}, {"GET", 429, true}, {"GET", 503, true},
	} {
		s := NewStore(1<<20, 0, nil)
		pass(s, get(""), response(200, "", "old"))
		pass(s, get(""), response(200, "Vary: Lang", "another variant"))
		before := s.Version()
		pass(s, request(c.method, "http://A.test:80/", ""), response(c.status, "", ""))
		assert.Equal(t, c.kept, s.Serve(get(""), 0) != nil, c)

		late := response(200, "", "was on its way")
		s.Observe(get(""), late, before)
		read(late)
		assert.Equal(t, c.kept, s.Serve(get(""), 0) != nil, c)
	}
}

func TestABodyIsWholeAtItsDeclaredLength(t *testing.T) {
	for length, stored := range map[int64]string{4: "good", 5: "", -1: ""} {
		s, resp := NewStore(1<<20, 0, nil), response(200, "", "good")
		resp.ContentLength = length
		s.Observe(get(""), resp, s.Version())
		_, err := io.ReadFull(resp.Body, make([]byte, 4))
		require.NoError(t, err)
		assert.Equal(t, stored, read(s.Serve(get(""), 0)))
	}
}

func TestTheLeastRecentlyUsedGoFirst(t *testing.T) {
	s := NewStore(40_000, 0, nil)
	page := func(i int) *http.Request { return request(http.MethodGet, fmt.Sprint("http://a.test/", i), "") }
	for i := range 100 {
		pass(s, page(i), response(200, "", strings.Repeat("x", 4000)))
		require.NotNil(t, s.Serve(page(0), 0))
		require.LessOrEqual(t, s.shelf.bytes, int64(40_000))
	}
	assert.Nil(t, s.Serve(page(1), 0))
	assert.Len(t, s.shelf.resources, s.shelf.recency.Len())

	pass(s, page(100), response(200, "", strings.Repeat("x", 10_000)))
	assert.Nil(t, s.Serve(page(100), 0), "more than a quarter")
}

func TestConcurrentCallersGetTheirOwn(t *testing.T) {
	s := NewStore(8000, 0, func(r *http.Request) string { return r.Header.Get("User") })
	var callers sync.WaitGroup
	for user := range 16 {
		callers.Go(func() {
			own := fmt.Sprint("User: ", user)
			for range 50 {
				pass(s, get(own), response(200, "", own))
				if served := s.Serve(get(own), 0); served != nil {
					served.Header.Set("Changed", "by one caller")
					assert.Equal(t, own, read(served))
				}
				pass(s, request(http.MethodPut, "http://a.test/", ""), response(204, "", ""))
			}
		})
	}
	callers.Wait()
	assert.Zero(t, s.shelf.bytes)
}

func FuzzCacheControl(f *testing.F) {
	f.Add(`max-age=60, stale-if-error="30"`, "5")
	f.Add(`s-maxage=99999999999999999999, ext="a\"`, "99999999999999999999")
	f.Fuzz(func(t *testing.T, control, age string) {
		header := http.Header{"Cache-Control": {control}, "Age": {age}}
		assert.GreaterOrEqual(t, freshness(parseDirectives(header), header), time.Duration(0))

		s, resp := NewStore(1<<20, 0, nil), response(200, "", "good")
		resp.Header = header
		pass(s, get(""), resp)
		if served := s.Serve(get(""), 0); served != nil {
			assert.Regexp(t, `^\d+$`, served.Header.Get("Age"))
		}

		// Nothing on one line hides a no-store on the next.
		header.Add("Cache-Control", "no-store")
		assert.Nil(t, newEntry(get(""), resp, false))
	})
}
