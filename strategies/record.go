package strategies

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
)

// A journal holds the facts that all branches of a call share.
type journal struct {
	options    *requestOptions
	method     string
	function   *function // what Do runs in place of a request
	earlier    hop       // the redirect that led here
	leftOrigin bool      // and whether the chain has been to another origin
	observed   bool      // someone listens to events

	branches  atomic.Int32 // copies that may outlive the call; only a hedge says when it is done
	attempts  atomic.Int32
	itinerary itinerary
	retried   atomic.Bool
	fellBack  atomic.Bool
	excused   atomic.Bool // the caller's side failed, so the host is not to blame
	arrived   atomic.Bool // an attempt may have reached a server
	onward    atomic.Pointer[hop]
	report    *reportLog
}

// A record is the storage of one call. It holds no timer or channel of its own,
// so it can be reused from one synctest bubble to the next.
type record struct {
	call
	storage journal
	work    function // keeps its emptied task for the next Do
}

var records = sync.Pool{New: func() any { return new(record) }}

func (s *Stack) newRecord(ctx context.Context) *record {
	r := records.Get().(*record)
	r.stack, r.journal = s, &r.storage
	r.total, r.perAttempt = noLimit, noLimit
	r.options = optionsFrom(ctx)
	// An attempt of an outer transport belongs to that transport's report.
	if r.options.report != nil {
		if outer, ok := ctx.Value(attemptKey{}).(*attempt); !ok || optionsFrom(outer).report != r.options.report {
			r.report = new(reportLog)
		}
	}
	r.observed = r.report != nil || len(s.config.Observers) > 0
	return r
}

func (r *record) recycle() {
	r.end()
	if r.branches.Load() == 0 {
		r.call, r.storage = call{}, journal{}
		records.Put(r)
	}
}

// run sends the call through the stages and accounts for its outcome.
func (r *record) run(top stage, req *http.Request) (*http.Response, error) {
	if r.options.invalid != nil {
		return nil, r.options.invalid
	}
	start := r.now
	resp, err := top.send(&r.call, req)
	r.pending = resp
	if r.observed {
		r.conclude(req, resp, err, r.now.Sub(start))
	}
	r.pending = nil
	return resp, err
}

// conclude stands apart to keep its Event out of the frame of every call.
func (r *record) conclude(req *http.Request, resp *http.Response, err error, took time.Duration) {
	r.emit(Event{
		Kind: EventDone, Outcome: r.outcome(err), Reason: r.reason,
		Attempt: int(r.attempts.Load()), Status: statusOf(resp), Duration: took,
	})
	if r.report != nil {
		r.options.report.write(r.report, r.arrived.Load(), req.Response != nil)
	}
}

func (r *record) outcome(err error) Outcome {
	switch {
	case r.fellBack.Load():
		return OutcomeFallback
	case r.reason.refusal():
		return OutcomeRefused
	case r.reason == ReasonCanceled:
		return OutcomeCanceled
	case err != nil || r.verdict != classify.Healthy:
		return OutcomeFailed
	case r.retried.Load():
		return OutcomeRecovered
	}
	return OutcomeSuccess
}

// A hop is what one step of a redirect chain leaves for the next. http.Client
// makes each step a call of its own, linked only by Request.Response.
type hop struct {
	from           *url.URL      // of the request redirected, so that a reused context inherits nothing
	deadline       clock.Instant // of the total timeout; zero if there is none
	coversBody     bool
	attempts       int32
	idempotencyKey string
}

type hopKey struct{}

func (j *journal) follow(redirect *http.Response) {
	if redirect == nil || redirect.Request == nil {
		return
	}
	if h, ok := redirect.Request.Context().Value(hopKey{}).(*hop); ok && h.from == redirect.Request.URL {
		j.earlier = *h
	}
}

// leave notes something for the next hop.
func (j *journal) leave(note func(*hop)) {
	next := *cmp.Or(j.onward.Load(), &hop{})
	note(&next)
	j.onward.Store(&next)
}

// requestFor returns resp.Request: the caller's own, with a note if it is redirected.
func (j *journal) requestFor(resp *http.Response, req *http.Request) *http.Request {
	if !redirects(resp) {
		return req
	}
	j.leave(func(h *hop) { h.from, h.attempts = req.URL, j.earlier.attempts+j.attempts.Load() })
	return req.WithContext(context.WithValue(req.Context(), hopKey{}, j.onward.Load()))
}

func redirects(resp *http.Response) bool {
	return statusOf(resp)/100 == 3 && resp.Header.Get("Location") != ""
}
