package steady_test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/steady-http/steady"
)

func inBubbleNamed(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func hedgeByQuantile(o *steady.Options) { o.Hedge.MaxHedges = 1 }

func TestHedgingCutsTheTailForFewRequests(t *testing.T) {
	for _, c := range []struct {
		latency   time.Duration
		sigma     float64
		perSecond float64
	}{{10 * time.Millisecond, 0, 100}, {time.Millisecond, 0.25, 1000}, {20 * time.Millisecond, 0.5, 100}, {50 * time.Millisecond, 0.25, 5}} {
		inBubbleNamed(t, fmt.Sprint(c), func(t *testing.T) {
			run := func(options ...steady.Option) (p99 time.Duration, load float64) {
				host := newModelHost(func(_ *http.Request, _ time.Duration, rng *rand.Rand) modelAnswer {
					latency := spreadAround(c.latency, c.sigma, rng)
					if rng.Float64() < 0.03 {
						latency *= 50
					}
					return modelAnswer{after: latency}
				})
				traffic := newModelTraffic(t, host, options...).offer(c.perSecond, time.Duration(3000/c.perSecond)*time.Second)
				assert.Zero(t, traffic.failed)
				return traffic.p99(), float64(len(host.visits())) / float64(len(traffic.took))
			}
			before, _ := run()
			after, load := run(hedgeByQuantile)
			t.Logf("p99 %.1f times lower for %.1f%% more requests", float64(before)/float64(after), 100*(load-1))
			assert.LessOrEqual(t, 10*after, before)
			assert.LessOrEqual(t, load, 1.06)
		})
	}
}

func TestHedgingAddsLittleWhenAllAnswersSlowDown(t *testing.T) {
	for _, slowed := range []time.Duration{30 * time.Millisecond, 500 * time.Millisecond} {
		inBubbleNamed(t, slowed.String(), func(t *testing.T) {
			latency := 10 * time.Millisecond
			host := newModelHost(func(_ *http.Request, _ time.Duration, rng *rand.Rand) modelAnswer {
				return modelAnswer{after: spreadAround(latency, 0.2, rng)}
			})
			traffic := newModelTraffic(t, host, hedgeByQuantile).offer(200, 5*time.Second)
			calls, requests := len(traffic.took), len(host.visits())
			latency = slowed
			traffic.offer(200, 5*time.Second)
			load := float64(len(host.visits())-requests) / float64(len(traffic.took)-calls)
			t.Logf("%.1f%% more requests", 100*(load-1))
			assert.Less(t, load, 1.12)
		})
	}
}

// A quotaRule takes one request from a quota.
type quotaRule func(at time.Duration) (allowed bool, remaining int, reset time.Duration)

const quotaPerSecond = 70

func quotaInWindows(window time.Duration) quotaRule {
	limit, used, current := quotaPerSecond*int(window/time.Second), 0, time.Duration(-1)
	return func(at time.Duration) (bool, int, time.Duration) {
		if start := at.Truncate(window); start != current {
			current, used = start, 0
		}
		used++
		return used <= limit, max(0, limit-used), current + window - at
	}
}

// quotaFromFirstUse starts each window of a second with its first request.
func quotaFromFirstUse() quotaRule {
	used, end := 0, time.Duration(0)
	return func(at time.Duration) (bool, int, time.Duration) {
		if at >= end {
			used, end = 0, at+time.Second
		}
		used++
		return used <= quotaPerSecond, max(0, quotaPerSecond-used), end - at
	}
}

// quotaInBucket states as its reset when it is full again, or when it has one more token.
func quotaInBucket(size float64, untilFull bool) quotaRule {
	tokens, last := size, time.Duration(0)
	return func(at time.Duration) (bool, int, time.Duration) {
		tokens, last = min(size, tokens+max(0, at-last).Seconds()*quotaPerSecond), max(at, last)
		allowed := tokens >= 1
		if allowed {
			tokens--
		}
		missing := math.Floor(tokens) + 1 - tokens
		if untilFull {
			missing = size - tokens
		}
		return allowed, int(tokens), time.Duration(missing / quotaPerSecond * float64(time.Second))
	}
}

func wholeSecondsUp(d time.Duration) string { return strconv.Itoa(int(math.Ceil(d.Seconds()))) }

var quotaDialects = map[string]func(remaining string, reset time.Duration, now time.Time) http.Header{
	"structured": func(remaining string, reset time.Duration, _ time.Time) http.Header {
		return http.Header{"Ratelimit": {`"default";r=` + remaining + ";t=" + wholeSecondsUp(reset)}}
	},
	"dictionary": func(remaining string, reset time.Duration, _ time.Time) http.Header {
		return http.Header{"Ratelimit": {"limit=70, remaining=" + remaining + ", reset=" + wholeSecondsUp(reset)}}
	},
	"separate": func(remaining string, reset time.Duration, _ time.Time) http.Header {
		return http.Header{"Ratelimit-Remaining": {remaining}, "Ratelimit-Reset": {wholeSecondsUp(reset)}}
	},
	"unix time": func(remaining string, reset time.Duration, now time.Time) http.Header {
		return http.Header{
			"X-Ratelimit-Remaining": {remaining}, "Date": {now.UTC().Format(http.TimeFormat)},
			"X-Ratelimit-Reset": {fmt.Sprint(now.Add(reset + time.Second - 1).Unix())},
		}
	},
	"duration": func(remaining string, reset time.Duration, _ time.Time) http.Header {
		return http.Header{"X-Ratelimit-Remaining-Requests": {remaining}, "X-Ratelimit-Reset-Requests": {reset.String()}}
	},
}

func TestQuotaHeadersUseTheQuotaWithoutThrottling(t *testing.T) {
	type scenario struct {
		name, dialect string
		rule          quotaRule
		latency       time.Duration
		offered       float64
		seconds       int
	}
	const ms = time.Millisecond
	scenarios := []scenario{
		{"1 s windows", "structured", quotaInWindows(time.Second), 200 * ms, 100, 20},
		{"1 s windows", "duration", quotaInWindows(time.Second), 200 * ms, 100, 20},
		{"1 s windows", "structured", quotaInWindows(time.Second), ms, 300, 10},
		{"1 s windows", "unix time", quotaInWindows(time.Second), 100 * ms, 80, 20},
		{"windows from first use", "structured", quotaFromFirstUse(), 20 * ms, 100, 20},
		{"windows from first use", "duration", quotaFromFirstUse(), 50 * ms, 100, 20},
		{"60 s windows", "unix time", quotaInWindows(time.Minute), 50 * ms, 100, 120},
		{"small bucket", "separate", quotaInBucket(10, false), 20 * ms, 100, 20},
		{"bucket", "structured", quotaInBucket(70, false), 100 * ms, 100, 20},
		{"bucket", "duration", quotaInBucket(70, false), 20 * ms, 100, 20},
		{"bucket", "duration", quotaInBucket(70, false), 2 * ms, 100, 20},
		{"bucket", "duration", quotaInBucket(70, false), 150 * ms, 100, 20},
		{"bucket until full", "duration", quotaInBucket(70, true), 100 * ms, 100, 20},
		{"large bucket until full", "structured", quotaInBucket(350, true), 20 * ms, 200, 30},
	}
	for _, dialect := range slices.Sorted(maps.Keys(quotaDialects)) {
		scenarios = append(scenarios, scenario{"1 s windows", dialect, quotaInWindows(time.Second), 20 * ms, 100, 20})
	}
	for i, c := range scenarios {
		inBubbleNamed(t, fmt.Sprint(c.name, ",", c.dialect, ",", c.latency), func(t *testing.T) {
			length := time.Duration(c.seconds) * time.Second
			served, throttled, arrival := 0, 0, time.Duration(0)
			host := newModelHost(func(_ *http.Request, at time.Duration, rng *rand.Rand) modelAnswer {
				// The way there varies, and answers overtake each other on the way back.
				there, back := spreadAround(c.latency/2, 0.3, rng), spreadAround(c.latency/2, 0.3, rng)
				arrival = max(arrival, at+there)
				allowed, remaining, reset := c.rule(arrival)
				answer := modelAnswer{header: quotaDialects[c.dialect](strconv.Itoa(remaining), reset, time.Now().Add(arrival-at)), after: arrival - at + back}
				if !allowed {
					throttled++
					answer.status = http.StatusTooManyRequests
				} else if arrival < length {
					served++
				}
				return answer
			})
			traffic := newModelTraffic(t, host, func(o *steady.Options) { o.RateLimit.FollowHeaders = true })
			time.Sleep(time.Duration(i%3) * 70 * ms) // in and out of step with the windows
			traffic.offer(c.offered, length)
			used := float64(served) / float64(quotaPerSecond*c.seconds) // a bucket's first fill comes on top
			t.Logf("%.1f%% of the quota used, %d throttled", 100*used, throttled)
			assert.GreaterOrEqual(t, used, 0.95)
			assert.LessOrEqual(t, throttled, served/200)
		})
	}
}

func TestNoSafeCallFailsWithOneOfThreeEndpointsDead(t *testing.T) {
	deaths := map[string]modelAnswer{"refuses": {err: errors.New("connection refused")}, "hangs": {after: time.Hour}}
	for _, c := range []struct {
		name             string
		weight, hedges   int
		perSecond        float64
		latency, healthy time.Duration
		length           time.Duration
	}{
		{"quiet", 0, 0, 2, 20 * time.Millisecond, 10 * time.Second, 2 * time.Minute},
		{"weighted", 1, 0, 100, 200 * time.Millisecond, 5 * time.Second, 25 * time.Second},
		{"hedged", 0, 1, 100, 20 * time.Millisecond, 5 * time.Second, 20 * time.Second},
		{"busy", 0, 0, 1000, 100 * time.Millisecond, 3 * time.Second, 15 * time.Second},
		{"busy from a cold start", 0, 0, 1000, 20 * time.Millisecond, 0, 3 * time.Second},
	} {
		for how, death := range deaths {
			inBubbleNamed(t, c.name+","+how, func(t *testing.T) {
				host := newModelHost(func(req *http.Request, at time.Duration, rng *rand.Rand) modelAnswer {
					if req.URL.Host == "a.test" && at >= c.healthy {
						return death
					}
					return modelAnswer{after: spreadAround(c.latency, 0.3, rng)}
				})
				traffic := newModelTraffic(t, host, func(o *steady.Options) {
					o.Hedge.MaxHedges = c.hedges
					o.Endpoints = []steady.Endpoint{{URL: "http://a.test", Weight: c.weight}, {URL: "http://b.test", Weight: c.weight}, {URL: "http://c.test", Weight: c.weight}}
				}).offer(c.perSecond, c.length)
				t.Logf("%d calls, %d requests", len(traffic.took), len(host.visits()))
				assert.Zero(t, traffic.failed)
			})
		}
	}
}

func adaptiveLimitOn(o *steady.Options) { o.Concurrency.Adaptive = true }

func TestAdaptiveConcurrencyHalvesTheWaitInAnOutage(t *testing.T) {
	const warmUp, service = 15 * time.Second, 20 * time.Millisecond
	type model = func(*http.Request, time.Duration, *rand.Rand) modelAnswer
	hang := func() model {
		return func(_ *http.Request, at time.Duration, _ *rand.Rand) modelAnswer {
			if at >= warmUp && at < warmUp+time.Minute {
				return modelAnswer{after: time.Hour}
			}
			return modelAnswer{after: service}
		}
	}
	// One queue, which also works on abandoned requests, loses nine tenths of its speed.
	storm := func() model {
		var free time.Duration
		return func(_ *http.Request, at time.Duration, _ *rand.Rand) modelAnswer {
			if free = max(free, at) + 10*time.Millisecond; free >= warmUp && free < warmUp+20*time.Second {
				free += 90 * time.Millisecond
			}
			return modelAnswer{after: free - at + service}
		}
	}
	for _, c := range []struct {
		name      string
		model     func() model
		perSecond float64
		shed      bool
	}{{"hang", hang, 100, true}, {"quiet hang", hang, 20, true}, {"storm", storm, 80, true}, {"storm without ShedBacklog", storm, 80, false}} {
		inBubbleNamed(t, c.name, func(t *testing.T) {
			shed := func(o *steady.Options) { o.Concurrency.ShedBacklog = c.shed }
			fixed := newModelTraffic(t, newModelHost(c.model()), shed).offer(c.perSecond, 80*time.Second)
			adaptive := newModelTraffic(t, newModelHost(c.model()), shed, adaptiveLimitOn).offer(c.perSecond, 80*time.Second)
			t.Logf("failed calls waited %v, not %v; %d failed, not %d", adaptive.waitedInVain, fixed.waitedInVain, adaptive.failed, fixed.failed)
			t.Logf("all calls waited %v, not %v", adaptive.waited, fixed.waited)
			assert.LessOrEqual(t, 2*adaptive.waited, fixed.waited)
			assert.LessOrEqual(t, 2*adaptive.waitedInVain, fixed.waitedInVain)

			failed := adaptive.failed
			adaptive.offer(c.perSecond, 5*time.Second)
			assert.Equal(t, failed, adaptive.failed, "after the outage")
		})
	}
}

func TestAdaptiveConcurrencySparesAHealthyHost(t *testing.T) {
	for _, c := range []struct {
		name      string
		latency   time.Duration
		sigma     float64
		perSecond float64
		burst     int
	}{
		{"cold start", 200 * time.Millisecond, 0.3, 1000, 0},
		{"spread", 30 * time.Millisecond, 1.5, 300, 0},
		{"bursts", 20 * time.Millisecond, 0.3, 50, 500},
		{"spread bursts", 50 * time.Millisecond, 1, 20, 300},
	} {
		inBubbleNamed(t, c.name, func(t *testing.T) {
			traffic := newModelTraffic(t, newModelHost(func(_ *http.Request, _ time.Duration, rng *rand.Rand) modelAnswer {
				return modelAnswer{after: spreadAround(c.latency, c.sigma, rng)}
			}), adaptiveLimitOn)
			for len(traffic.took) < 3000 {
				traffic.offer(c.perSecond, 4*time.Second)
				traffic.burst(c.burst)
				traffic.calls.Wait()
			}
			t.Logf("%d of %d refused", traffic.failed, len(traffic.took))
			assert.Less(t, 100*traffic.failed, len(traffic.took))
		})
	}
}
