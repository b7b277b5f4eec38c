package stale

import (
	"bytes"
	"io"
)

// A recorder copies a body as the caller reads it, and hands it over if it ends well.
type recorder struct {
	io.ReadCloser
	length int64 // as declared; negative if unknown
	room   int64
	copied []byte
	done   func(body []byte) // nil once it has run or cannot
}

func (r *recorder) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if r.done == nil {
		return n, err
	}
	failed := err != nil && err != io.EOF
	if failed || int64(len(r.copied)+n) > r.room {
		r.done, r.copied = nil, nil
		return n, err
	}
	r.copied = append(r.copied, p[:n]...)
	// A JSON decoder stops at the last byte, without asking for the EOF.
	if complete := r.length > 0 && int64(len(r.copied)) == r.length; complete || err != nil && r.length <= 0 {
		r.done(bytes.Clone(r.copied))
		r.done, r.copied = nil, nil
	}
	return n, err
}
