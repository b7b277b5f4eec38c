package byterange

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"testing"
	"time"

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
		n, err := rest.advance(test.n, test.err)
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
		_, _ = rest.advance(4, nil)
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

func TestSeamTellsVersionsApartThatShareAnETag(t *testing.T) {
	now := time.Now()
	header := func(contentRange string) http.Header {
		date := now.UTC().Format(http.TimeFormat)
		return http.Header{"Etag": {fmt.Sprintf(`"%x-9000"`, now.Unix())}, "Last-Modified": {date}, "Date": {date}, "Content-Range": {contentRange}}
	}
	const size, cut = 0x9000, 0x8000
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	rewritten := bytes.Clone(content)
	rewritten[cut-seamLength]++

	for _, chunk := range []int{1, 1000, cut} {
		for version, continues := range map[*[]byte]bool{&content: true, &rewritten: false} {
			rest, ok := Of(&http.Response{StatusCode: http.StatusOK, Header: header(""), ContentLength: size})
			require.True(t, ok)
			for first := bytes.NewReader(content[:cut]); first.Len() > 0; {
				_, err := rest.Read(first, make([]byte, chunk))
				require.NoError(t, err)
			}
			asked := http.Header{}
			rest.Request(asked)
			require.Equal(t, fmt.Sprintf("bytes=%d-", cut-seamLength), asked.Get("Range"))

			body := bytes.NewReader((*version)[cut-seamLength:])
			require.True(t, rest.ContinuedBy(&http.Response{
				StatusCode: http.StatusPartialContent, ContentLength: -1,
				Header: header(fmt.Sprintf("bytes %d-%d/%d", cut-seamLength, size-1, size)),
			}))
			same, err := rest.Join(body)
			require.NoError(t, err)
			assert.Equal(t, continues, same)
			assert.Equal(t, size-cut, body.Len())
		}
	}
}
