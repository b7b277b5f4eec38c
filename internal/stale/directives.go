package stale

import (
	"net/http"
	"strings"
	"time"

	"github.com/steady-http/steady/internal/headerlist"
	"github.com/steady-http/steady/internal/headertime"
)

// directives are those of a Cache-Control header, by lower-case name.
type directives map[string]string

func parseDirectives(header http.Header) directives {
	var d directives
	for _, line := range values(header, "Cache-Control") {
		for item := range headerlist.Split(line, ',') {
			name, value, _ := strings.Cut(item, "=")
			name = strings.ToLower(strings.TrimSpace(name))
			if d == nil {
				d = directives{}
			}
			if !d.has(name) {
				d[name] = strings.Trim(value, `" `)
			}
		}
	}
	return d
}

func (d directives) has(names ...string) bool {
	for _, name := range names {
		if _, ok := d[name]; ok {
			return true
		}
	}
	return false
}

// seconds returns a directive's time. One that is malformed is zero, the cautious reading.
func (d directives) seconds(name string) time.Duration {
	length, _ := headertime.Count(d[name], time.Second)
	return length
}

// freshness returns how long a response is fresh for a shared cache.
func freshness(d directives, header http.Header) time.Duration {
	for _, name := range []string{"s-maxage", "max-age"} {
		if d.has(name) {
			return d.seconds(name)
		}
	}
	expires, err := http.ParseTime(header.Get("Expires"))
	if err != nil {
		return 0
	}
	return headertime.Until(expires, header)
}
