package byterange

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func whole(length int64) *http.Response {
	return &http.Response{StatusCode: http.StatusOK, ContentLength: length, Header: http.Header{"Etag": {`"v1"`}}}
}

func part(contentRange ...string) *http.Response {
	resp := whole(-1)
	resp.StatusCode, resp.Header["Content-Range"] = http.StatusPartialContent, contentRange
	return resp
}

func TestAdvanceCorrectsTheEnd(t *testing.T) {
	reset := errors.New("reset")
	tests := []struct {
		length   int64
		n, wantN int
		err      error
		want     error
	}{
		{10, 4, 4, nil, nil},
		{10, 4, 4, reset, reset},
		{10, 4, 4, io.EOF, io.ErrUnexpectedEOF},
		{10, 10, 10, reset, io.EOF},
		{10, 11, 0, nil, ErrTooLong},
		{-1, 4, 4, io.EOF, io.EOF},
		{-1, 4, 4, reset, reset},
	}
	for _, test := range tests {
		rest, ok := Of(whole(test.length))
		require.True(t, ok)
		n, err := rest.Advance(test.n, test.err)
		assert.Equal(t, test.wantN, n, "%+v", test)
		assert.Equal(t, test.want, err, "%+v", test)
	}
}

func TestContinuedBy(t *testing.T) {
	// Each first response breaks after four bytes.
	tests := []struct {
		first, next *http.Response
		asks        string
		want        bool
	}{
		{whole(10), part("bytes 4-9/10"), "bytes=4-", true},
		{whole(10), part("bytes 4-9/*"), "bytes=4-", false},
		{whole(10), part("bytes 4-9/11"), "bytes=4-", false},
		{whole(10), part("bytes 4-9/10", "bytes 4-9/10"), "bytes=4-", false},
		{whole(-1), part("bytes 4-9/10"), "bytes=4-", true},
		{whole(-1), part("bytes 4-8/10"), "bytes=4-", false},
		{whole(-1), part("bytes 4-9/*"), "bytes=4-", false},
		{part("bytes 2-7/10"), part("bytes 6-7/10"), "bytes=6-7", true},
		{part("bytes 2-7/10"), part("bytes 6-9/10"), "bytes=6-7", false},
		{part("bytes 2-7/*"), part("bytes 6-7/*"), "bytes=6-7", true},
	}
	for i, test := range tests {
		rest, ok := Of(test.first)
		require.True(t, ok, i)
		_, _ = rest.Advance(4, nil)
		header := http.Header{}
		rest.Request(header)
		assert.Equal(t, http.Header{"Range": {test.asks}, "If-Range": {`"v1"`}}, header, i)
		assert.Equal(t, test.want, rest.ContinuedBy(test.next), i)
	}
}

// FuzzContentRange compares the parser with the grammar of RFC 9110, section 14.4.
func FuzzContentRange(f *testing.F) {
	for _, seed := range []string{
		"bytes 0-9/10", "BYTES 04-9/*", "bytes */10", "bytes 5-4/10", "bytes 0-10/10", "bytes -1-5/9", "bytes +1-5/9", "bytes 0-/9",
		"bytes 0-1/2 ", "bytes=0-1/2", "items 0-1/2", "byteſ 0-1/2", "", "bytes 0-9223372036854775807/*", "bytes 0-4611686018427387903/*",
	} {
		f.Add(seed, int64(-1))
		f.Add(seed, int64(10))
	}
	grammar := regexp.MustCompile(`^[Bb][Yy][Tt][Ee][Ss] ([0-9]+)-([0-9]+)/([0-9]+|\*)$`)
	f.Fuzz(func(t *testing.T, value string, length int64) {
		want := "invalid"
		if m := grammar.FindStringSubmatch(value); m != nil {
			first, firstErr := strconv.ParseInt(m[1], 10, 63)
			last, lastErr := strconv.ParseInt(m[2], 10, 63)
			size, sizeErr := strconv.ParseInt(m[3], 10, 63)
			if m[3] == "*" {
				size, sizeErr = unknown, nil
			}
			if errors.Join(firstErr, lastErr, sizeErr) == nil && first <= last && (size == unknown || last < size) && (length < 0 || length == last-first+1) {
				want = fmt.Sprint(first, last+1, size)
			}
		}

		resp := part(value)
		resp.ContentLength = length
		got := "invalid"
		if rest, ok := Of(resp); ok {
			got = fmt.Sprint(rest.next, rest.end, rest.size)
			require.True(t, rest.ContinuedBy(resp), "a part continues itself")
		}
		require.Equal(t, want, got)
	})
}
