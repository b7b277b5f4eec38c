package strategies

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/steady-http/steady/internal/byterange"
)

// Resume continues a GET whose body breaks or stalls, with Range and If-Range.
//
// It needs a strong ETag and a body that net/http did not decompress. The rest
// is fetched through the layers beneath, draws on the retry [Budget], and is
// used only if it matches in validator, offset and length, so bytes of two
// versions are never joined. Otherwise the caller gets the original read error.
type Resume struct {
	MaxResumes int // for one body; zero is off
}

// Wrap implements [Layer].
func (o Resume) Wrap(next http.RoundTripper) http.RoundTripper { return alone(o, next) }

func (o Resume) validate(v *validator)             { v.count("Resume.MaxResumes", o.MaxResumes) }
func (o Resume) attach(_ *Stack, next stage) stage { return &resumeStage{o, next} }

type resumeStage struct {
	Resume
	next stage
}

func (s *resumeStage) send(c *call, req *http.Request) (*http.Response, error) {
	resp, err := s.next.send(c, req)
	resumes := override(c.options.MaxResumes, s.MaxResumes)
	if resumes == 0 || resp == nil || req.Method != "" && req.Method != http.MethodGet || hasBody(req) || bodyless(resp) || streams(resp) {
		return resp, err
	}
	if rest, ok := byterange.Of(resp); ok {
		body := &resumingBody{
			stack: c.stack, next: s.next, ctx: c.ctx, req: req, terms: c.terms, leftOrigin: c.leftOrigin,
			rest: rest, resumes: resumes, current: resp.Body,
		}
		// Of the timeouts, only one that covers the body still runs.
		body.total, body.perAttempt = noLimit, noLimit
		if c.coversBody {
			body.total = c.total
		} else if h := c.onward.Load(); h != nil && h.coversBody {
			body.earlier.deadline = h.deadline
		}
		resp.Body = body
	}
	return resp, err
}

type resumingBody struct {
	stack *Stack
	next  stage
	ctx   context.Context
	req   *http.Request
	terms
	earlier    hop
	leftOrigin bool

	rest    byterange.Rest
	resumes int
	err     error // what broke or ended the current body
	ended   bool  // and there will be no other

	mu      sync.Mutex // guards what follows against Close
	current io.ReadCloser
	cancel  context.CancelFunc // of the request behind current, if it is ours
	closed  bool
}

func (b *resumingBody) Read(p []byte) (n int, err error) {
	for n == 0 && !b.ended {
		if b.err != nil && !b.resume() {
			b.end()
			break
		}
		n, b.err = b.rest.Advance(b.current.Read(p))
		if b.err == nil {
			return n, nil
		}
		if b.err == io.EOF { //nolint:errorlint // readers return EOF bare
			b.end()
		}
	}
	if !b.ended {
		return n, nil // the bytes first; the next Read deals with the break
	}
	return n, b.err
}

func (b *resumingBody) end() {
	b.ended = true
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.cancel != nil {
		b.cancel()
	}
}

// resume replaces the broken body with the rest, and reports whether it could.
func (b *resumingBody) resume() bool {
	if b.resumes == 0 || errors.Is(b.err, ErrTotalTimeout) || errors.Is(b.err, byterange.ErrTooLong) || b.ctx.Err() != nil {
		return false
	}
	b.resumes--
	b.current.Close() // frees its connection, and perhaps a permit that the rest needs

	b.mu.Lock()
	if b.cancel != nil {
		b.cancel()
	}
	ctx, cancel := context.WithCancel(b.ctx)
	b.cancel = cancel
	closed := b.closed
	b.mu.Unlock()
	if closed {
		return false
	}

	resp := b.fetch(ctx)
	b.mu.Lock()
	ok := resp != nil && !b.closed && b.rest.ContinuedBy(resp)
	if ok {
		b.current = resp.Body
	}
	b.mu.Unlock()
	if !ok {
		closeResponse(resp)
	}
	return ok
}

// fetch asks for the rest, as a call of its own through the layers beneath.
func (b *resumingBody) fetch(ctx context.Context) *http.Response {
	req := b.req.WithContext(ctx)
	req.Header = cloneHeader(req.Header)
	b.rest.Request(req.Header)

	r := b.stack.newRecord(ctx)
	defer r.recycle()
	r.report = nil // the caller may be reading it by now
	r.terms, r.earlier, r.leftOrigin = b.terms, b.earlier, b.leftOrigin
	r.begin(req)
	if r.abandoned() != "" || !r.host.Value.budget.spend(b.stack.retry.Budget) {
		return nil
	}
	r.emit(Event{Kind: EventResume, Reason: reasonFor(b.err)})
	resp, _ := b.next.send(&r.call, req) // the caller hears of the break, not of this
	return resp
}

func (b *resumingBody) Close() error {
	b.mu.Lock()
	b.closed = true
	current, cancel := b.current, b.cancel
	b.mu.Unlock()
	if cancel != nil {
		defer cancel()
	}
	return current.Close()
}
