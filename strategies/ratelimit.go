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

// pauseAt returns the pause that is in force, or nil.
func (t *throttle) pauseAt(now clock.Instant) *pause {
	if p := t.pause.Load(); p != nil && p.until > now {
		return p
	}
	return nil
}

func (t *throttle) paused() bool { return t.pauseAt(clock.Now()) != nil }

func (s *rateLimitStage) send(c *call, req *http.Request) (*http.Response, error) {
	if refusal := s.breaker.refusal(c); refusal != nil {
		return nil, c.refuse(refusal)
	}
	t := &c.stack.throttle
	if !s.PerClient {
		t = lazily(&c.host.Value.throttle)
	}
	// With no time left, a turn that is due at once is still taken.
	latest := min(c.now.Deadline(s.MaxWait), c.now.Add(max(0, c.timeLeft()-1)))
	turn := turn{call: c, latest: latest}
	start := c.now

	// The quota comes first, so that the calls that a new window lets go are paced too.
	var err error
	var answer quotaAnswer
	followsQuota := s.FollowHeaders && c.function == nil
	if followsQuota {
		if err = t.quota.take(&turn); err == nil {
			defer func() { t.quota.settle(answer, c.now) }()
		}
	}
	if err == nil {
		err = s.pace(&turn, t)
	}
	if turn.waited {
		c.emit(Event{Kind: EventWait, Reason: ReasonRateLimit, Duration: c.now.Sub(start)})
	}
	if err != nil {
		return nil, err
	}

	sent := c.now
	resp, err := s.next.send(c, req)
	c.waited = turn.waited
	if resp != nil && followsQuota {
		answer = readQuota(c, resp, sent)
	}
	if c.hasRetryAfter && c.verdict == classify.Transient && s.SharedPause > 0 {
		t.startPause(c.now, min(c.retryAfter, s.SharedPause))
	}
	return resp, err
}

// pace waits until there is no pause and the attempt has a fresh token.
func (s *rateLimitStage) pace(turn *turn, t *throttle) error {
	for {
		if s.SharedPause > 0 {
			if err := t.sitOutPause(turn); err != nil {
				return err
			}
		}
		if s.PerSecond == 0 {
			return nil
		}
		// Tokens that fell due during a pause are void, or all would be used as it ends.
		if err := s.takeToken(turn, t); err != nil || s.SharedPause == 0 || t.pauseAt(turn.call.now) == nil {
			return err
		}
	}
}

// A turn is one attempt's wait to be sent.
type turn struct {
	call   *call
	latest clock.Instant // if it comes later than this, the attempt is refused
	waited bool
}

// await blocks until ready yields or the given instant comes.
func (t *turn) await(ready <-chan struct{}, until clock.Instant) error {
	t.waited = true
	noteQueued(t.call.ctx)
	_, err := t.call.await(ready, until)
	return err
}

func (t *turn) refuse(wait time.Duration, option string) error {
	return t.call.refuse(&RefusedError{Reason: ReasonRateLimit, RetryAfter: wait, option: option})
}

func (s *rateLimitStage) takeToken(turn *turn, t *throttle) error {
	c := turn.call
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
	tooLate := wait > 0 && c.now.Add(wait) > turn.latest
	if tooLate {
		token.CancelAt(now)
	}
	t.mu.Unlock()

	if tooLate {
		return turn.refuse(wait, "RateLimit.PerSecond")
	}
	if wait == 0 {
		return nil
	}
	err := turn.await(nil, clock.Now().Add(wait))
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

func (t *throttle) sitOutPause(turn *turn) error {
	c := turn.call
	for p := t.pauseAt(c.now); p != nil; p = t.pauseAt(c.now) {
		if p.until > turn.latest {
			return turn.refuse(p.until.Sub(c.now), "RateLimit.SharedPause")
		}
		if err := turn.await(nil, p.until.Add(between(0, min(p.spread, turn.latest.Sub(p.until))))); err != nil {
			return err
		}
	}
	return nil
}
