// Package origin spells a URL's scheme, host and port in one canonical way.
package origin

import (
	"net/url"
	"strings"
)

// Of returns the origin of u, such as "https://api.example.com:443".
func Of(u *url.URL) string {
	var buf [64]byte
	return string(Append(buf[:0], u))
}

// Same reports whether two URLs have one origin.
func Same(a, b *url.URL) bool {
	var first, second [64]byte
	return string(Append(first[:0], a)) == string(Append(second[:0], b))
}

// Append appends the scheme, the lower-case host and the effective port of u.
func Append(buf []byte, u *url.URL) []byte {
	start := len(buf)
	host := strings.TrimSuffix(u.Host, ":")
	buf = append(append(append(buf, u.Scheme...), "://"...), host...)
	for i, b := range buf[start:] {
		if 'A' <= b && b <= 'Z' {
			buf[start+i] = b + 'a' - 'A'
		}
	}
	if hasPort(host) {
		return buf
	}
	switch string(buf[start : start+len(u.Scheme)]) {
	case "https":
		return append(buf, ":443"...)
	case "http":
		return append(buf, ":80"...)
	}
	return buf
}

func hasPort(host string) bool {
	for i := len(host) - 1; i >= 0; i-- {
		if host[i] < '0' || host[i] > '9' {
			return host[i] == ':'
		}
	}
	return false
}
