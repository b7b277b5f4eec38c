package strategies

import (
	"net/http"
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
	r := &race{hedgeStage: s, call: c, req: req, start: c.now, delay: s.Delay}
	if s.Delay == 0 && s.Quantile > 0 {
		r.timing = lazily(&c.host.Value.hedging)
		r.delay = r.timing.delay()
	}
	r.inbox.open(&c.stack.hedgeAlarms, c.now)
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
