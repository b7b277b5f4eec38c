package bench

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

func hostURL(n int) string { return fmt.Sprintf("https://api%d.test/items/1", n) }

func hostURLs(hosts int) (urls []string) {
	for n := range hosts {
		urls = append(urls, hostURL(n))
	}
	return urls
}

// stacks are each library's whole stack, by column.
type stacks map[string]wrapper

func usualStacks(options ...steady.Option) stacks {
	return stacks{
		baseline: bare, bySteady: standard(options...), byFailsafe: tuned.wrap,
		byRetryable: retryable(time.Second), byBoth: retryableOverGobreaker(time.Second, peerBreak),
	}
}

// across gives the peers that have state a stack for each host. With one host they need no map.
func (s stacks) across(hosts int) stacks {
	if hosts > 1 {
		s[byFailsafe], s[byBoth] = perHost(s[byFailsafe]), perHost(s[byBoth])
	}
	return s
}

func (s stacks) workloads(build func(wrapper) workload) map[string]workload {
	workloads := map[string]workload{}
	for column, wrap := range s {
		workloads[column] = build(wrap)
	}
	return workloads
}

func roomFor(hosts int) steady.Option {
	return func(o *steady.Options) { o.MaxKeys = max(o.MaxKeys, 2*hosts) }
}

func success(label string, s stacks, goroutines, hosts int) contest {
	return contest{label, func(t *testing.T) map[string]workload {
		return s.workloads(func(wrap wrapper) workload {
			w := callers(t, goroutines, wrap(healthyBase), hostURLs(hosts)...)
			w.run(t, hosts) // so that no host is new
			return w
		})
	}}
}

// oneRetry fails every other attempt. Nobody waits, and every breaker tolerates it.
func oneRetry(label string, hosts int) contest {
	eager := tuned
	eager.delay, eager.failureRatio = 0, 0.9
	s := stacks{
		baseline: sendTwice, byFailsafe: eager.wrap, byRetryable: retryable(0), byBoth: retryableOverGobreaker(0, peerBreak),
		bySteady: standard(roomFor(hosts), func(o *steady.Options) {
			o.Retry.Delay, o.Retry.Budget.Ratio, o.Breaker.FailureRatio = 0, 1, eager.failureRatio
		}),
	}.across(hosts)
	for column, wrap := range s {
		s[column] = func(base http.RoundTripper) http.RoundTripper { return wrap(failEveryOther(base)) }
	}
	return success(label, s, 1, hosts)
}

func failEveryOther(base http.RoundTripper) httptestutil.RoundTripFunc {
	fail := false
	return func(req *http.Request) (*http.Response, error) {
		if fail = !fail; fail {
			return failingBase(req)
		}
		return base.RoundTrip(req)
	}
}

func sendTwice(base http.RoundTripper) http.RoundTripper {
	return httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		if err := consume(base.RoundTrip(req)); !errors.Is(err, errStatus) {
			return nil, errors.New("the first attempt should fail")
		}
		return base.RoundTrip(req)
	})
}

// refusal opens every host's breaker for good.
func refusal(label string, hosts int) contest {
	open := tuned
	open.delay, open.breakFor = 0, time.Hour
	s := stacks{
		byFailsafe: open.wrap, byBoth: retryableOverGobreaker(0, time.Hour),
		bySteady: standard(roomFor(hosts), func(o *steady.Options) {
			o.Retry.Delay, o.Breaker.BreakDuration, o.Breaker.SamplingDuration = 0, time.Hour, time.Hour
		}),
	}.across(hosts)
	return contest{label, func(t *testing.T) map[string]workload {
		return s.workloads(func(wrap wrapper) workload { return refused(t, wrap, hosts) })
	}}
}

func refused(t *testing.T, wrap wrapper, hosts int) workload {
	sent := false
	call := callers(t, 1, wrap(httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		sent = true
		return failingBase(req)
	})), hostURLs(hosts)...)[0]
	errSent := errors.New("the call was not refused")
	expectRefusal := func() error {
		if sent = false; call() == nil || sent {
			return errSent
		}
		return nil
	}
	for calls, inARow := 0, 0; inARow < hosts; calls++ {
		require.Less(t, calls, 200*hosts, "the breakers do not open")
		if inARow++; expectRefusal() != nil {
			inARow = 0
		}
	}
	return workload{expectRefusal}
}

func overheadContests(hostCounts ...int) []contest {
	contests := []contest{
		success("Success, 1 host", usualStacks(), 1, 1),
		success("Success, 1 host, 64 goroutines", usualStacks(), 64, 1),
		refusal("Refusal, 1 host", 1),
		oneRetry("One retry, 1 host", 1),
	}
	for _, hosts := range hostCounts {
		label := ", " + whole(hosts) + " hosts"
		contests = append(contests,
			success("Success"+label, usualStacks(roomFor(hosts)).across(hosts), 1, hosts),
			refusal("Refusal"+label, hosts),
			oneRetry("One retry"+label, hosts))
	}
	most := hostCounts[len(hostCounts)-1]
	return append(contests, success("Success, "+whole(most)+" hosts, default `MaxKeys`", usualStacks().across(most), 1, most))
}

func reportOverhead(t *testing.T, s *section) {
	all := costTable(t, s, "Time (and allocations) added to a call", []string{byFailsafe, byRetryable, byBoth}, overheadContests(100, 10_000))
	one, many, refusal := all[0], all[1], all[2][bySteady]

	overFailsafe := func(s standings) float64 { return s[byFailsafe].ns / s[bySteady].ns }
	s.target("4x cheaper than failsafe-go, from 1 and 64 goroutines", min(overFailsafe(one), overFailsafe(many)) >= 4, "%.1fx, %.1fx", overFailsafe(one), overFailsafe(many))
	leadOne, _ := one.lead()
	leadMany, _ := many.lead()
	s.target("2x cheaper than any peer", min(leadOne, leadMany) >= 2, "%.1fx, %.1fx", leadOne, leadMany)
	allocs := math.Round(max(one[bySteady].allocs, many[bySteady].allocs))
	s.target("At most 9 allocations", allocs <= 9, "%.0f", allocs)
	s.target("A refusal costs less than a success adds", refusal.ns < one[bySteady].ns, "%.2f of it", refusal.ns/one[bySteady].ns)
}
