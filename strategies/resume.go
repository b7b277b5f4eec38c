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
// It needs a strong ETag, no declared trailers, and a body that net/http did not
// decompress. The rest is fetched through the layers beneath, draws on the retry
// [Budget], and is used only if it matches in validator, offset and length, so
// bytes of two versions are never joined. Otherwise the caller gets the original
// read error.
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
	resumes := override(c.options.MaxResumes, s.MaxResumes)
	if resumes == 0 || req.Method != "" && req.Method != http.MethodGet || hasBody(req) {
		return s.next.send(c, req)
	}
	return s.sendResumable(c, req, resumes)
}

// sendResumable stands apart to keep its large frame off the stack of other calls.
func (s *resumeStage) sendResumable(c *call, req *http.Request, resumes int) (*http.Response, error) {
	above := c.terms
	resp, err := s.next.send(c, req)
	if resp == nil || resp.ContentLength <= 0 && bodyless(resp) || streams(resp) {
		return resp, err
	}
	if rest, ok := byterange.Of(resp); ok {
		source := rangeSource{stack: c.stack, next: s.next, req: req, terms: above, leftOrigin: c.leftOrigin}
		if h := c.onward.Load(); h != nil && h.coversBody {
			source.earlier.deadline = h.deadline
		}
		resp.Body = &resumingBody{source: source, ctx: c.ctx, rest: rest, resumes: resumes, current: resp.Body}
	}
	return resp, err
}

// A rangeSource is what outlives a call so that its request can be made again.
type rangeSource struct {
	stack      *Stack
	next       stage
	req        *http.Request
	terms      terms // of the layers above
	earlier    hop   // holds the deadline of a total timeout beneath that covers the body
	leftOrigin bool
}

// fetch asks for the rest, as a call of its own through the layers beneath. It
// returns nil if that fails: the caller hears of the break, not of this.
func (s *rangeSource) fetch(ctx context.Context, rest *byterange.Rest, why Reason) *http.Response {
	// A buffer would throw away the bytes that arrive before the next break.
	ctx = PerRequest(ctx, RequestOptions{MaxBufferBytes: new(int64(0))})
	req := s.req.WithContext(ctx)
	req.Header = cloneHeader(req.Header)
	rest.Request(req.Header)

	r := s.stack.newRecord(ctx)
	defer r.recycle()
	r.report = nil // the caller may be reading it by now
	r.terms, r.earlier, r.leftOrigin = s.terms, s.earlier, s.leftOrigin
	r.buffer = 0
	r.begin(req)
	// The timeouts that ended at the headers start again.
	r.perAttempt.due = r.now.Deadline(r.perAttempt.length)
	if !r.coversBody {
		r.total.due = r.now.Deadline(r.total.length)
	}

	budget := &r.host.Value.budget
	if r.abandoned() != "" || !budget.spend(s.stack.retry.Budget) {
		return nil
	}
	r.emit(Event{Kind: EventResume, Reason: why})
	resp, _ := s.next.send(&r.call, req)
	r.pending = nil
	if r.attempts.Load() == 0 {
		budget.refund()
	}
	return resp
}

// A resumingBody reads one response after another as if they were one.
type resumingBody struct {
	source  rangeSource
	ctx     context.Context
	rest    byterange.Rest
	resumes int
	err     error // what broke or ended the current body
	ended   bool  // and there will be no other

	mu      sync.Mutex // guards what follows against Close
	current io.ReadCloser
	cancel  context.CancelFunc // of ctx, from the first break on
	closed  bool
}

func (b *resumingBody) Read(p []byte) (int, error) {
	for !b.ended {
		if b.err != nil && !b.resume() {
			b.end()
			break
		}
		var n int
		n, b.err = b.rest.Read(b.current, p)
		if b.err == io.EOF { //nolint:errorlint // readers return EOF bare
			b.end()
			return n, io.EOF
		}
		if n > 0 || b.err == nil {
			return n, nil // the bytes first; the next Read deals with a break
		}
	}
	return 0, b.err
}

func (b *resumingBody) end() {
	b.ended = true
	if b.cancel != nil { // only Read sets it
		b.cancel()
	}
}

// resume replaces the broken body with the rest, and reports whether it could.
func (b *resumingBody) resume() bool {
	for broke := b.err; b.resumes > 0 && curable(broke) && b.detach(); {
		b.resumes--
		resp := b.source.fetch(b.ctx, &b.rest, reasonFor(broke))
		same := false
		if broke = nil; resp != nil && b.rest.ContinuedBy(resp) {
			same, broke = b.rest.Join(resp.Body)
		}
		if same && b.adopt(resp.Body) {
			return true
		}
		closeResponse(resp)
		if b.ctx.Err() != nil {
			b.err = context.Cause(b.ctx) // the caller gave up meanwhile
		}
	}
	return false
}

// curable reports whether err is a break that another request could get past.
func curable(err error) bool {
	return err != nil && !errors.Is(err, ErrTotalTimeout) && !errors.Is(err, byterange.ErrTooLong)
}

// detach closes the broken body, which frees its connection and perhaps a permit
// that the rest needs. It reports false if the caller has given up.
func (b *resumingBody) detach() bool {
	b.mu.Lock()
	if b.closed || b.ctx.Err() != nil {
		b.mu.Unlock()
		return false
	}
	if b.cancel == nil {
		b.ctx, b.cancel = context.WithCancel(b.ctx)
	}
	broken := b.current
	b.current = http.NoBody
	b.mu.Unlock()
	broken.Close()
	return true
}

// adopt goes on with body, unless Close came first.
func (b *resumingBody) adopt(body io.ReadCloser) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.current = body
	}
	return !b.closed
}

func (b *resumingBody) Close() error {
	b.mu.Lock()
	b.closed = true
	current, cancel := b.current, b.cancel
	b.mu.Unlock()
	if cancel != nil {
		defer cancel() // after Close, which can save the connection
	}
	return current.Close()
}
