package stale

import (
	"bytes"
	"io"
)

// A declared length is a server's word, so it reserves no more than this.
const maxReserved = 1 << 20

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
	if r.copied == nil && r.length > 0 {
		r.copied = make([]byte, 0, min(r.length, r.room, maxReserved))
	}
	r.copied = append(r.copied, p[:n]...)
	// A JSON decoder stops at the last byte, without asking for the EOF.
	if complete := r.length > 0 && int64(len(r.copied)) == r.length; complete || err != nil && r.length <= 0 {
		if cap(r.copied) > len(r.copied) {
			r.copied = bytes.Clone(r.copied) // it is kept for long, so not with room to spare
		}
		r.done(r.copied)
		r.done, r.copied = nil, nil
	}
	return n, err
}
