package origin

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOrigin(t *testing.T) {
	for raw, want := range map[string]string{
		"http://api.test/path?query":     "http://api.test:80",
		"HTTPS://user:secret@API.Test#x": "https://api.test:443",
		"https://api.test:8443":          "https://api.test:8443",
		"https://api.test:":              "https://api.test:443",
		"http://192.0.2.1":               "http://192.0.2.1:80",
		"http://8080":                    "http://8080:80",
		"http://[2001:DB8::1]":           "http://[2001:db8::1]:80",
		"http://[::1]:81":                "http://[::1]:81",
		"unix://socket":                  "unix://socket",
	} {
		u, err := url.Parse(raw)
		require.NoError(t, err)
		canonical, err := url.Parse(want)
		require.NoError(t, err)
		assert.Equal(t, want, Of(u))
		assert.Equal(t, "KEPT "+want, string(Append([]byte("KEPT "), u)))
		assert.True(t, Same(u, canonical), raw)
		assert.False(t, Same(u, &url.URL{Scheme: "ftp", Host: u.Host}), raw)
	}
}
