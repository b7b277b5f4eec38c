package strategies

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
)

// A race is the attempts of one hedged call.
type race struct {
	*hedgeStage
	call   *call
	req    *http.Request
	start  clock.Instant
	delay  time.Duration // zero if no hedge starts for slowness
	timing *hedgeTiming  // nil if the delay is fixed

	inbox   inbox
	first   runner // in the race's own allocation, since most races have no other
	hedges  []*runner
	running int
	best    *runner
	stopped bool // no more hedges

	decided     bool // false if a panic ends the race
	sent        bool
	firstFailed bool
	queued      atomic.Bool // an attempt has waited for a rate limit, so its slowness is not the host's
}

// A runner is one attempt of a race, and its context.
type runner struct {
	timeoutAware
	cancel context.CancelFunc
	race   *race
	call   call
	resp   *http.Response
	err    error
	later  *runner // in the inbox
	// A runner that did not return panicked with this value, or exited its goroutine.
	returned bool
	panicked any
}

type raceKey struct{}

func (r *runner) String() string { return attemptName }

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
	r.call.branch(&r.first.call)
	r.first.call.body, r.call.body = r.call.body, nil
	r.launch(&r.first)

	for r.running > 0 {
		done := r.inbox.await()
		if done == nil {
			if r.mayHedge() && !r.queued.Load() && (r.timing == nil || r.timing.afford()) {
				r.hedge()
			}
			continue
		}
		r.running--
		if r.consider(done) {
			break
		}
		// A hedge for a failure is a retry, which is left to an outer transport that makes them.
		if done.call.verdict == classify.Transient && r.call.ctx.Value(retryingKey{}) == nil && r.mayHedge() {
			r.hedge()
		}
	}
	return r.best
}

// consider keeps the better of done and the best so far, and reports whether it wins.
func (r *race) consider(done *runner) (wins bool) {
	if !done.returned {
		panic(done.panicked) // on the caller's goroutine, where it can be recovered
	}
	isFirst := done == &r.first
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
	return !r.stopped && len(r.hedges) < r.MaxHedges && c.abandoned() == "" && c.timeLeft() > 0
}

// hedge starts one more attempt, if the budget can pay for it.
func (r *race) hedge() {
	c := r.call
	if !c.host.Value.budget.spend(r.retry.Budget) {
		return
	}
	run := new(runner)
	c.branch(&run.call)
	if run.call.replayBody(r.req) != nil {
		c.host.Value.budget.refund()
		return
	}
	c.emit(Event{Kind: EventHedge, Duration: c.now.Sub(r.start)})
	c.now = clock.Now()
	r.hedges = append(r.hedges, run)
	r.launch(run)
}

// launch starts a runner, and with it the delay before the next.
func (r *race) launch(run *runner) {
	c := &run.call
	run.race = r
	run.Context, run.cancel = context.WithCancel(c.ctx)
	c.ctx = run
	c.host.Retain()
	r.running++
	r.inbox.remindAfter(r.delay, r.call.now)
	go run.send()
}

func (r *runner) send() {
	growStack(0)
	c := &r.call
	defer func() {
		r.panicked = recover()
		c.end()
		c.branches.Add(-1)
		r.race.inbox.post(r)
	}()
	r.resp, r.err = r.race.next.send(c, r.race.req)
	r.returned, c.pending = true, nil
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
	stop := func(run *runner) {
		if run == r.best && r.decided {
			afterBody(run.resp, run.cancel)
		} else {
			run.cancel()
		}
	}
	stop(&r.first)
	for _, run := range r.hedges {
		stop(run)
	}
	r.inbox.close()
	if r.best != nil && !r.decided {
		closeResponse(r.best.resp)
	}
}
