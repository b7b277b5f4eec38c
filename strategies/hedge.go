package strategies

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
)

// Hedge sends a second copy of a request that is slow to be answered. The first
// answer that is not transient wins, and the others are cancelled.
//
// A hedge passes the same gate as a retry and draws on the same [Budget]. Sent
// once are upgrades, writes with an Idempotency-Key, and bodies that are not in memory.
type Hedge struct {
	MaxHedges int // copies beside the first; zero is off
	// Delay is the wait before each hedge. If it is zero, the wait is the given
	// Quantile of the host's recent latency. If both are, only a failure starts one.
	Delay    time.Duration
	Quantile float64
}

// Wrap implements [Layer].
func (o Hedge) Wrap(next http.RoundTripper) http.RoundTripper { return alone(o, next) }

func (o Hedge) validate(v *validator) {
	v.count("Hedge.MaxHedges", o.MaxHedges)
	v.duration("Hedge.Delay", o.Delay)
	v.fraction("Hedge.Quantile", o.Quantile)
}

func (o Hedge) attach(s *Stack, next stage) stage {
	if o.MaxHedges == 0 {
		return next
	}
	return &hedgeStage{Hedge: o, retry: &s.retry, next: next}
}

type hedgeStage struct {
	Hedge
	retry *Retry
	next  stage
}

func (s *hedgeStage) send(c *call, req *http.Request) (*http.Response, error) {
	if !s.allowed(c, req) {
		return s.next.send(c, req)
	}
	r := race{hedgeStage: s, call: c, req: req, start: c.now, delay: s.Delay, finished: make(chan *runner), over: make(chan struct{})}
	if s.Delay == 0 && s.Quantile > 0 {
		r.timing = lazily(&c.host.Value.hedging)
		r.delay = r.timing.delay()
	}
	defer r.end()
	winner := r.run()
	r.decided = true

	c.now, c.result, c.pending = clock.Now(), winner.call.result, winner.resp
	c.sent, c.unsent = r.sent, false
	if r.timing != nil && c.verdict == classify.Healthy && !r.firstFailed && !r.queued.Load() {
		// If a hedge won, this is only a lower bound, but it ranks above the delay all the same.
		r.timing.observe(c.now.Sub(r.start), s.Quantile)
	}
	return winner.resp, winner.err
}

func (s *hedgeStage) allowed(c *call, req *http.Request) bool {
	if c.function != nil || req.Method == http.MethodConnect || len(req.Header["Upgrade"]) > 0 {
		return false
	}
	return gateFor(req, s.retry.step(req)) == gate{} && (!hasBody(req) || independentCopies(c, req))
}

// independentCopies reports whether GetBody gives readers that can run side by
// side. Nothing promises that, and some rewind the one reader that they have.
func independentCopies(c *call, req *http.Request) bool {
	if _, ok := inMemory(c.body); !ok || req.GetBody == nil {
		return false
	}
	other, err := req.GetBody()
	if err != nil {
		return false
	}
	defer closeBody(other)
	_, ok := inMemory(other)
	return ok && other != c.body
}

// A race is the attempts of one hedged call.
type race struct {
	*hedgeStage
	call   *call
	req    *http.Request
	start  clock.Instant
	delay  time.Duration // zero if no hedge starts for slowness
	timing *hedgeTiming  // nil if the delay is fixed

	finished chan *runner
	over     chan struct{}
	runners  []*runner
	running  int
	best     *runner
	stopped  bool // no more hedges

	decided     bool // false if a panic ends the race
	sent        bool
	firstFailed bool
	queued      atomic.Bool // an attempt has waited for a rate limit, so its slowness is not the host's
}

// A runner is one attempt of a race, and its context.
type runner struct {
	context.Context
	cancel context.CancelFunc
	race   *race
	call   *call
	resp   *http.Response
	err    error
	// A runner that did not return panicked with this value, or exited its goroutine.
	returned bool
	panicked any
}

type raceKey struct{}

func (r *runner) Value(key any) any {
	if key == (raceKey{}) {
		return r.race
	}
	return r.Context.Value(key)
}

// noteQueued keeps hedges from joining a queue that the call already waits in.
func noteQueued(ctx context.Context) {
	if r, ok := ctx.Value(raceKey{}).(*race); ok {
		r.queued.Store(true)
	}
}

func (r *race) run() *runner {
	first := r.call.branch()
	first.body, r.call.body = r.call.body, nil
	r.launch(first)

	timer := time.NewTimer(r.delay)
	defer timer.Stop()
	slow := timer.C
	if r.delay == 0 {
		slow = nil
	}
	for r.running > 0 {
		select {
		case <-slow:
			if r.mayHedge() && !r.queued.Load() && (r.timing == nil || r.timing.afford()) && r.hedge() {
				timer.Reset(r.delay)
			}
		case done := <-r.finished:
			r.running--
			if r.consider(done) {
				return r.best
			}
			// A hedge for a failure is a retry, which is left to an outer transport that makes them.
			if done.call.verdict == classify.Transient && r.call.ctx.Value(retryingKey{}) == nil && r.mayHedge() && r.hedge() && r.delay > 0 {
				timer.Reset(r.delay)
			}
		}
	}
	return r.best
}

// consider keeps the better of done and the best so far, and reports whether it wins.
func (r *race) consider(done *runner) (wins bool) {
	if !done.returned {
		panic(done.panicked) // on the caller's goroutine, where it can be recovered
	}
	isFirst := done == r.runners[0]
	r.sent = r.sent || done.call.sent
	if !isFirst && !done.call.sent {
		r.call.host.Value.budget.refund()
	}
	wins = done.resp != nil && done.call.verdict != classify.Transient
	r.firstFailed = r.firstFailed || isFirst && !wins
	r.stopped = r.stopped || done.call.hasRetryAfter || done.call.verdict == classify.Ignored

	loser := done
	if wins || r.best == nil || done.rank() >= r.best.rank() {
		loser, r.best = r.best, done
	}
	if loser != nil {
		closeResponse(loser.resp)
	}
	return wins
}

// rank orders failures by how much they tell the caller.
func (r *runner) rank() int {
	switch {
	case r.call.reason == ReasonCanceled || r.call.reason == ReasonDeadline:
		return 5 // which has also made any response unreadable
	case r.call.hasRetryAfter:
		return 4
	case r.resp != nil:
		return 3
	case r.call.verdict == classify.Transient:
		return 2
	case r.call.sent:
		return 1
	}
	return 0
}

func (r *race) mayHedge() bool {
	c := r.call
	c.now = clock.Now()
	return !r.stopped && len(r.runners) <= r.MaxHedges && c.abandoned() == "" && c.timeLeft() > 0
}

// hedge starts one more attempt, if the budget can pay for it.
func (r *race) hedge() bool {
	c := r.call
	if !c.host.Value.budget.spend(r.retry.Budget) {
		return false
	}
	branch := c.branch()
	if branch.replayBody(r.req) != nil {
		c.host.Value.budget.refund()
		return false
	}
	c.emit(Event{Kind: EventHedge, Duration: c.now.Sub(r.start)})
	r.launch(branch)
	return true
}

func (r *race) launch(c *call) {
	run := &runner{race: r, call: c}
	run.Context, run.cancel = context.WithCancel(c.ctx)
	c.ctx = run
	c.host.Retain()
	r.runners = append(r.runners, run)
	r.running++
	next, req, finished, over := r.next, r.req, r.finished, r.over
	go func() {
		growStack(0)
		defer func() {
			run.panicked = recover()
			c.end()
			select {
			case finished <- run:
			case <-over:
				closeResponse(run.resp)
			}
		}()
		run.resp, run.err = next.send(c, req)
		run.returned, c.pending = true, nil
	}()
}

// growStack makes a new goroutine's stack as large as a request needs while it
// is still nearly empty. Left to grow by itself, it is copied deep in net/http.
//
//go:noinline
func growStack(i int) byte {
	var frame [4 << 10]byte
	return frame[i]
}

// end cancels the losers now, and the winner when its body ends.
func (r *race) end() {
	close(r.over)
	for _, run := range r.runners {
		if run == r.best && r.decided {
			afterBody(run.resp, run.cancel)
		} else {
			run.cancel()
		}
	}
	if r.best != nil && !r.decided {
		closeResponse(r.best.resp)
	}
}
