package strategies

import (
	"cmp"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/clock"
	"github.com/steady-http/steady/internal/quota"
)

// A quotaQueue holds calls back, first in, first out, while the server's quota is spent.
type quotaQueue struct {
	mu      sync.Mutex
	ledger  quota.Ledger
	waiters []chan struct{} // only the first asks the ledger; it is nudged when there is news
}

type quotaAnswer struct {
	quota.Report
	sent               clock.Instant
	answered, reported bool
}

// readQuota reads a response's report, and recognises throttling that comes without Retry-After.
func readQuota(c *call, resp *http.Response, sent clock.Instant) quotaAnswer {
	report, reported := quota.Parse(resp.Header)
	throttling := resp.StatusCode == http.StatusForbidden || resp.StatusCode == http.StatusTooManyRequests
	if throttling {
		wait, stated := classify.RetryAfter(resp.Header)
		if !stated && reported && report.Remaining == 0 {
			// Most resets are stated in whole seconds, so zero means within one.
			wait, stated = cmp.Or(report.Reset, time.Second), true
		}
		if stated && c.verdict != classify.Transient {
			c.verdict, c.reason = classify.Transient, ReasonRetryAfter
		}
		if stated {
			c.retryAfter, c.hasRetryAfter = wait, true
			report.Reset, report.Refused = wait, true // Retry-After wins
		}
	}
	// A gateway's error page says nothing about whether there is a quota.
	return quotaAnswer{Report: report, sent: sent, reported: reported, answered: resp.StatusCode < 400}
}

// take counts an attempt against the quota. If it succeeds, settle must follow.
func (q *quotaQueue) take(turn *turn) error {
	c, latest := turn.call, turn.latest
	q.mu.Lock()
	if len(q.waiters) == 0 {
		if ok, _ := q.ledger.Take(c.now, latest); ok {
			q.mu.Unlock()
			return nil
		}
	}
	if wait := q.ledger.Wait(c.now, len(q.waiters)); c.now.Add(wait) > latest {
		q.mu.Unlock()
		return turn.refuse(wait, "RateLimit.FollowHeaders")
	}
	nudged := make(chan struct{}, 1)
	q.waiters = append(q.waiters, nudged)
	q.mu.Unlock()
	defer q.leave(nudged)

	for {
		ok, again := false, clock.Never
		q.mu.Lock()
		if q.waiters[0] == nudged {
			ok, again = q.ledger.Take(c.now, latest)
		}
		wait := q.ledger.Wait(c.now, 0)
		q.mu.Unlock()
		if ok {
			return nil
		}
		if c.now >= latest || c.now.Add(wait) > latest {
			return turn.refuse(wait, "RateLimit.FollowHeaders")
		}
		if err := turn.await(nudged, min(again, latest)); err != nil {
			return err
		}
	}
}

func (q *quotaQueue) leave(waiter chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.waiters[0] != waiter {
		i := slices.Index(q.waiters, waiter)
		q.waiters = slices.Delete(q.waiters, i, i+1)
		return
	}
	q.waiters[0] = nil
	q.waiters = q.waiters[1:]
	q.nudge()
}

func (q *quotaQueue) settle(answer quotaAnswer, now clock.Instant) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case answer.reported:
		q.ledger.Reported(answer.Report, answer.sent, now)
	case answer.answered:
		q.ledger.Unreported(answer.sent)
	default:
		q.ledger.Cancel()
	}
	q.nudge()
}

func (q *quotaQueue) nudge() {
	if len(q.waiters) > 0 {
		select {
		case q.waiters[0] <- struct{}{}:
		default:
		}
	}
}
