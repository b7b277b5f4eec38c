package httptestutil

import (
	"io"
	"net/http"
	"slices"
	"sync"
	"time"
)

const maxRecordedBody = 1 << 20

// A Request is what a [Server] recorded of one request.
type Request struct {
	Method string
	Host   string
	URI    string // path and query
	Proto  string // "HTTP/1.1" or "HTTP/2.0"
	Header http.Header
	Time   time.Time // when the headers arrived

	// Body is the first MiB of what the step has read or drained so far.
	// The server reads nothing ahead of the step.
	Body []byte
	// BodySize counts those bytes, the ones past the first MiB too.
	BodySize int64
}

// Requests returns a copy of the requests received so far, in order of
// arrival, including those that are still being served.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	requests := make([]Request, len(s.requests))
	for i, request := range s.requests {
		requests[i] = *request
		requests[i].Header = request.Header.Clone()
		requests[i].Body = slices.Clone(request.Body)
	}
	return requests
}

// recordLocked notes the arrival of r and returns the request for the step.
func (s *Server) recordLocked(r *http.Request) *http.Request {
	record := &Request{
		Method: r.Method,
		Host:   r.Host,
		URI:    r.URL.RequestURI(),
		Proto:  r.Proto,
		Header: r.Header.Clone(),
		Time:   time.Now(),
	}
	s.requests = append(s.requests, record)
	if r.Body == http.NoBody {
		return r
	}
	// A copy, because net/http looks at the type of the original's Body to
	// decide what becomes of an unread upload.
	recorded := *r
	recorded.Body = &recordingBody{ReadCloser: r.Body, mu: &s.mu, record: record}
	return &recorded
}

type recordingBody struct {
	io.ReadCloser
	mu     *sync.Mutex
	record *Request
}

func (b *recordingBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	room := maxRecordedBody - len(b.record.Body)
	b.record.Body = append(b.record.Body, p[:min(n, room)]...)
	b.record.BodySize += int64(n)
	return n, err
}
