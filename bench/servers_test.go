package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"
)

// A server is the model of a host. It decides the reply to a request that
// arrives at the given time, counted from the start of the fault.
type server func(at time.Duration, rng *rand.Rand) reply

// A fault makes a server that is in trouble for the given time.
type fault func(length time.Duration) server

type reply struct {
	status int
	after  time.Duration
	header http.Header
}

const serviceTime = 20 * time.Millisecond

var (
	fine        = reply{status: http.StatusOK, after: serviceTime}
	unavailable = reply{status: http.StatusServiceUnavailable, after: serviceTime}
)

func during(at, length time.Duration) bool { return at >= 0 && at < length }

func scale(d time.Duration, factor float64) time.Duration { return time.Duration(float64(d) * factor) }

// switching is one server during the fault, and another before and after it.
func switching(usual, troubled server) fault {
	return func(length time.Duration) server {
		return func(at time.Duration, rng *rand.Rand) reply {
			if during(at, length) {
				return troubled(at, rng)
			}
			return usual(at, rng)
		}
	}
}

func always(r reply) server { return func(time.Duration, *rand.Rand) reply { return r } }

var hang = switching(always(fine), always(reply{status: http.StatusServiceUnavailable, after: time.Hour}))

func failing(share float64) fault {
	return switching(always(fine), func(_ time.Duration, rng *rand.Rand) reply {
		if rng.Float64() < share {
			return unavailable
		}
		return fine
	})
}

func flapping(down, up time.Duration) fault {
	return switching(always(fine), func(at time.Duration, _ *rand.Rand) reply {
		if at%(down+up) < down {
			return unavailable
		}
		return fine
	})
}

// spread answers with a log-normal latency.
func spread(median time.Duration, sigma float64) server {
	return func(_ time.Duration, rng *rand.Rand) reply {
		return reply{status: http.StatusOK, after: scale(median, math.Exp(sigma*rng.NormFloat64()))}
	}
}

// straggling makes a share of a server's answers slower.
func straggling(s server, share, factor float64) server {
	return func(at time.Duration, rng *rand.Rand) reply {
		r := s(at, rng)
		if rng.Float64() < share {
			r.after = scale(r.after, factor)
		}
		return r
	}
}

// pool is a server whose workers share one unbounded queue and also work on
// abandoned requests: the textbook victim of a retry storm. During the fault
// their work takes longer by the given factor.
func pool(workers int, work func(*rand.Rand) time.Duration, slowdown float64) fault {
	return func(length time.Duration) server {
		free := slices.Repeat([]time.Duration{math.MinInt64}, workers)
		return func(at time.Duration, rng *rand.Rand) reply {
			worker := slices.Index(free, slices.Min(free))
			begin, takes := max(free[worker], at), work(rng)
			if during(begin, length) {
				takes = scale(takes, slowdown)
			}
			free[worker] = begin + takes
			return reply{status: http.StatusOK, after: free[worker] - at + serviceTime}
		}
	}
}

// queueing serves capacity requests a second, and fewer during the fault.
func queueing(capacity, reduced float64) fault {
	return pool(1, func(*rand.Rand) time.Duration { return scale(time.Second, 1/capacity) }, capacity/reduced)
}

func exponential(mean time.Duration) func(*rand.Rand) time.Duration {
	return func(rng *rand.Rand) time.Duration { return scale(mean, rng.ExpFloat64()) }
}

// quota serves so many requests in each second, reports how many are left, and
// tells the rest to come back.
func quota(perSecond int) fault {
	return func(length time.Duration) server {
		var second time.Duration
		left := perSecond
		return switching(always(fine), func(at time.Duration, _ *rand.Rand) reply {
			if now := at.Truncate(time.Second); now != second {
				second, left = now, perSecond
			}
			left--
			r := fine
			r.header = http.Header{"Ratelimit": {fmt.Sprintf(`"default";r=%d;t=1`, max(0, left))}}
			if left < 0 {
				r.status = http.StatusTooManyRequests
				r.header.Set("Retry-After", "1")
			}
			return r
		})(length)
	}
}
