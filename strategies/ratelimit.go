package strategies

import (
	"fmt"
	"math"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
)

// RateLimit paces attempts. One that must wait does so if its turn comes within
// MaxWait and its deadline, and otherwise fails at once with [ErrRateLimit].
type RateLimit struct {
	PerSecond float64 // attempts a second; zero is no limit
	Burst     int     // attempts that may go at once; there is always room for one
	PerClient bool    // one limit, pause and quota for all hosts, not one for each

	MaxWait time.Duration // the longest wait for a turn; zero leaves it to the timeouts

	// SharedPause makes one call's Retry-After hold back the others, for at most
	// this long, and then releases them gradually. Zero is off.
	SharedPause time.Duration
	// FollowHeaders keeps to the quota that the RateLimit and X-RateLimit headers
	// report, and treats a 403 or 429 that reports it spent as a Retry-After.
	FollowHeaders bool
}

// Wrap implements [Layer].
func (o RateLimit) Wrap(next http.RoundTripper) http.RoundTripper { return alone(o, next) }

func (o RateLimit) validate(v *validator) {
	v.require(o.PerSecond >= 0 && !math.IsInf(o.PerSecond, 0), "RateLimit.PerSecond", fmt.Sprint("must be finite and not negative, got ", o.PerSecond))
	v.count("RateLimit.Burst", o.Burst)
	v.duration("RateLimit.MaxWait", o.MaxWait)
	v.duration("RateLimit.SharedPause", o.SharedPause)
}

func (o RateLimit) attach(s *Stack, next stage) stage {
	if o.PerSecond == 0 && o.SharedPause == 0 && !o.FollowHeaders {
		return next
	}
	return &rateLimitStage{RateLimit: o, breaker: s.breaker, next: next}
}

type rateLimitStage struct {
	RateLimit
	breaker *breakerStage
	next    stage
}

// A throttle is the state of a rate limit, for a host or for a client.
type throttle struct {
	pause atomic.Pointer[pause]
	quota quotaQueue

	mu     sync.Mutex
	bucket *rate.Limiter
	limit  rate.Limit // the settings that the bucket was last given
	burst  int
}

type pause struct {
	until  clock.Instant
	spread time.Duration // over which the calls that it held are released
}

func (t *throttle) paused() bool {
	p := t.pause.Load()
	return p != nil && p.until > clock.Now()
}

func (s *rateLimitStage) send(c *call, req *http.Request) (resp *http.Response, err error) {
	if refusal := s.breaker.refusal(c); refusal != nil {
		return nil, c.refuse(refusal)
	}
	t := &c.stack.throttle
	if !s.PerClient {
		t = lazily(&c.host.Value.throttle)
	}
	start, followsQuota := c.now, s.FollowHeaders && c.function == nil
	if err = s.waitForTurn(c, t, followsQuota); err != nil {
		return nil, err
	}
	sent := c.now
	var answer quotaAnswer
	if followsQuota {
		defer func() { t.quota.settle(answer, sent, c.now) }()
	}
	if sent > start {
		c.emit(Event{Kind: EventWait, Reason: ReasonRateLimit, Duration: sent.Sub(start)})
	}

	resp, err = s.next.send(c, req)
	c.waited = sent > start
	if resp != nil && followsQuota {
		answer = readQuota(c, resp)
	}
	if c.hasRetryAfter && c.verdict == classify.Transient && s.SharedPause > 0 {
		t.startPause(c.now, min(c.retryAfter, s.SharedPause))
	}
	return resp, err
}

func (s *rateLimitStage) waitForTurn(c *call, t *throttle, followsQuota bool) error {
	// With no time left, a turn that is due at once is still taken.
	latest := min(c.now.Deadline(s.MaxWait), c.now.Add(max(0, c.timeLeft()-1)))
	if s.SharedPause > 0 {
		if err := t.sitOutPause(c, latest); err != nil {
			return err
		}
	}
	if s.PerSecond > 0 {
		if err := s.takeToken(c, t, latest); err != nil {
			return err
		}
	}
	if s.SharedPause > 0 {
		// One may have begun while the call waited for its token.
		if err := t.sitOutPause(c, latest); err != nil {
			return err
		}
	}
	if followsQuota {
		return t.quota.take(c, latest)
	}
	return nil
}

func (c *call) refuseForRate(wait time.Duration, option string) error {
	return c.refuse(&RefusedError{Reason: ReasonRateLimit, RetryAfter: wait, option: option})
}

func (s *rateLimitStage) takeToken(c *call, t *throttle, latest clock.Instant) error {
	if err := c.interrupted(); err != nil {
		return err
	}
	// Under one lock, so that time never runs backwards for the bucket, and a
	// token that is refused goes back before anybody queues behind it.
	t.mu.Lock()
	now, limit, burst := time.Now(), rate.Limit(s.PerSecond), max(1, s.Burst)
	if t.bucket == nil {
		t.bucket = rate.NewLimiter(limit, burst)
	} else if t.limit != limit || t.burst != burst {
		t.bucket.SetLimitAt(now, limit)
		t.bucket.SetBurstAt(now, burst)
	}
	t.limit, t.burst = limit, burst
	token := t.bucket.ReserveN(now, 1)
	wait := token.DelayFrom(now)
	tooLate := c.now.Add(wait) > latest
	if tooLate {
		token.CancelAt(now)
	}
	t.mu.Unlock()

	if tooLate {
		return c.refuseForRate(wait, "RateLimit.PerSecond")
	}
	if wait == 0 {
		return nil
	}
	err := c.sleepUntil(clock.Now().Add(wait))
	if err != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		token.Cancel()
	}
	return err
}

func (t *throttle) startPause(now clock.Instant, length time.Duration) {
	next := &pause{until: now.Add(length), spread: length / 2}
	for {
		current := t.pause.Load()
		if current != nil && current.until >= next.until || t.pause.CompareAndSwap(current, next) {
			return
		}
	}
}

func (t *throttle) sitOutPause(c *call, latest clock.Instant) error {
	for p := t.pause.Load(); p != nil && p.until > c.now; p = t.pause.Load() {
		if p.until > latest {
			return c.refuseForRate(p.until.Sub(c.now), "RateLimit.SharedPause")
		}
		if err := c.sleepUntil(p.until.Add(between(0, min(p.spread, latest.Sub(p.until))))); err != nil {
			return err
		}
	}
	return nil
}
