// Package byterange tracks what is left of a response body, and checks that a
// partial response continues it (RFC 9110, sections 13.1.5 and 14).
package byterange

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
)

// ErrTooLong is a body that runs past the end that its headers declared.
var ErrTooLong = errors.New("steady: the response body is longer than its headers declare")

const unknown = -1

// Rest is the part of one version of a resource that has yet to be read.
type Rest struct {
	etag, encoding string
	next           int64 // the offset of the next byte
	end            int64 // the offset past the last byte wanted, or unknown
	size           int64 // of the whole resource, or unknown
	seam           *seam
}

// Of describes a response's body, if it can be continued safely.
func Of(resp *http.Response) (Rest, bool) {
	r := Rest{etag: resp.Header.Get("Etag"), encoding: encodingOf(resp), end: unknown, size: unknown}
	strong := len(r.etag) >= 2 && r.etag[0] == '"' && r.etag[len(r.etag)-1] == '"' && len(resp.Header["Etag"]) == 1
	// Trailers belong to one response, so a continued body would end without them.
	if !strong || resp.Uncompressed || len(resp.Trailer) > 0 || strings.EqualFold(resp.Header.Get("Accept-Ranges"), "none") {
		return r, false
	}
	r.seam = seamFor(resp, r.etag)
	ok := resp.StatusCode == http.StatusOK
	if resp.StatusCode == http.StatusPartialContent {
		r.next, r.end, r.size, ok = partOf(resp)
	} else if resp.ContentLength > 0 {
		r.end, r.size = resp.ContentLength, resp.ContentLength
	}
	return r, ok
}

func encodingOf(resp *http.Response) string {
	return strings.Join(resp.Header["Content-Encoding"], ",")
}

// Read reads from the current body, and corrects its result: an end that comes
// early is io.ErrUnexpectedEOF, and a break after the last byte is io.EOF.
func (r *Rest) Read(body io.Reader, p []byte) (int, error) {
	n, err := r.advance(body.Read(p))
	r.seam.add(p[:n])
	return n, err
}

func (r *Rest) advance(n int, err error) (int, error) {
	if r.end != unknown && int64(n) > r.end-r.next {
		return 0, ErrTooLong
	}
	r.next += int64(n)
	switch {
	case err == nil, r.end == unknown:
		return n, err
	case r.next == r.end:
		return n, io.EOF
	case err == io.EOF: //nolint:errorlint // readers return EOF bare
		return n, io.ErrUnexpectedEOF
	}
	return n, err
}

// Request sets the headers that ask for the rest.
func (r *Rest) Request(header http.Header) {
	want := "bytes=" + strconv.FormatInt(r.next-r.seam.length(), 10) + "-"
	if r.end != r.size {
		want += strconv.FormatInt(r.end-1, 10)
	}
	header.Set("Range", want)
	header.Set("If-Range", r.etag)
}

// ContinuedBy reports whether the headers of resp promise all the rest of the
// same version. [Rest.Join] must follow.
func (r *Rest) ContinuedBy(resp *http.Response) bool {
	start, end, size, ok := partOf(resp)
	if !ok || resp.StatusCode != http.StatusPartialContent || resp.Uncompressed ||
		len(resp.Header["Etag"]) != 1 || resp.Header.Get("Etag") != r.etag || encodingOf(resp) != r.encoding || start != r.next-r.seam.length() {
		return false
	}
	if r.end == unknown {
		// Only the size can tell that this part reaches the end.
		if end != size {
			return false
		}
		r.end, r.size = size, size
	}
	return end == r.end && (r.size == unknown || size == r.size)
}

// Join leaves the body of a continuation at the next byte, and reports whether
// those before it are the ones already read. An error means that it broke first.
func (r *Rest) Join(body io.Reader) (same bool, err error) { return r.seam.matches(body) }

// partOf reads Content-Range. The end is the offset past the last byte.
func partOf(resp *http.Response) (start, end, size int64, ok bool) {
	values := resp.Header["Content-Range"]
	if len(values) != 1 {
		return 0, 0, 0, false
	}
	unit, part, _ := strings.Cut(values[0], " ")
	span, whole, _ := strings.Cut(part, "/")
	first, last, _ := strings.Cut(span, "-")
	start, end, size = offset(first), offset(last)+1, offset(whole)
	ok = strings.ToLower(unit) == "bytes" && start >= 0 && end > start && (whole == "*" || size >= end) &&
		(resp.ContentLength < 0 || resp.ContentLength == end-start)
	return start, end, size, ok
}

func offset(digits string) int64 {
	n, err := strconv.ParseUint(digits, 10, 62)
	if err != nil {
		return unknown
	}
	return int64(n)
}
