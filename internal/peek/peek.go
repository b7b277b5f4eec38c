// Package peek reads ahead in a response body without taking bytes from it.
package peek

import (
	"bytes"
	"io"
	"math"
	"net/http"
)

// A declared length is a server's word, so it reserves no more than this.
const maxReserved = 1 << 20

// Ahead returns up to limit bytes from the start of the body and leaves them in
// it. The error is io.EOF if the body ended before the limit, and nil if it did not.
func Ahead(resp *http.Response, limit int64) ([]byte, error) {
	var buf bytes.Buffer
	buf.Grow(int(max(0, min(resp.ContentLength, limit, maxReserved))) + bytes.MinRead)
	n, err := buf.ReadFrom(io.LimitReader(resp.Body, limit))
	if err == nil && n < limit {
		err = io.EOF
	}
	resp.Body = &body{ahead: buf.Bytes(), err: err, ReadCloser: resp.Body}
	return buf.Bytes(), err
}

// Whole moves a body of at most limit bytes into memory, which frees its
// connection, and reports whether it did. A longer body is left readable.
func Whole(resp *http.Response, limit int64) (bool, error) {
	if resp.ContentLength > limit {
		return false, nil
	}
	data, err := Ahead(resp, min(limit, math.MaxInt64-1)+1)
	if err != io.EOF { //nolint:errorlint // a wrapped EOF is a cut body
		return false, err
	}
	resp.Body.Close()
	resp.Body = io.NopCloser(bytes.NewReader(data))
	return true, nil
}

type body struct {
	io.ReadCloser
	ahead []byte
	err   error // what ended the reading ahead; the caller meets it in its place
}

func (b *body) Read(p []byte) (int, error) {
	if len(b.ahead) > 0 {
		n := copy(p, b.ahead)
		b.ahead = b.ahead[n:]
		return n, nil
	}
	if b.err != nil {
		return 0, b.err
	}
	return b.ReadCloser.Read(p)
}
