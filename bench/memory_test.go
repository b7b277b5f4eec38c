package bench

import (
	"context"
	"math"
	"net/http"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
)

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// retained is the most heap that a stack holds over the last of its calls to so
// many hosts. One reading would depend on how long ago it evicted a batch.
func retained(t *testing.T, wrap wrapper, base http.RoundTripper, want error, hosts int) float64 {
	before := liveHeap()
	transport := wrap(base)
	const watched, between = 4096, 128
	most := 0.0
	for n := range hosts {
		require.ErrorIs(t, consume(transport.RoundTrip(get(context.Background(), hostURL(n)))), want)
		if left := hosts - 1 - n; left < watched && left%between == 0 {
			most = max(most, liveHeap()-before)
		}
	}
	// A stopped timer can hold a stack for a while, so one that was let go could be freed during a later measurement.
	t.Cleanup(func() { runtime.KeepAlive(transport) })
	return most
}

func reportMemory(t *testing.T, s *section) {
	const tracked = 4000
	each := s.table("Bytes held for each of 4,000 hosts", "Client", "Bytes")
	perTracked := func(name string, wrap wrapper, base http.RoundTripper, want error) float64 {
		bytes := retained(t, wrap, base, want, tracked) / tracked
		each.add(name, whole(bytes))
		return bytes
	}
	most := max(
		perTracked("steady, healthy hosts", standard(), healthyBase, nil),
		perTracked("steady, failing hosts", standard(func(o *steady.Options) { o.Retry.Delay = 0 }), failingBase, errStatus),
	)
	perTracked("steady, with hedging, a rate limit and an adaptive limit", standard(func(o *steady.Options) {
		o.Hedge.MaxHedges, o.RateLimit.PerSecond, o.Concurrency.Adaptive = 1, 100, true
	}), healthyBase, nil)
	perTracked("failsafe-go, five policies for each host", failsafeTuned.wrap, healthyBase, nil)
	perTracked("gobreaker, a breaker for each host", perHost(withGobreaker(peerBreak)), healthyBase, nil)
	s.target("At most 1 KB for a tracked host", most <= 1024, "%s bytes", whole(most))

	growth := s.table("KB that steady holds after calls to distinct hosts", "Hosts", "KB")
	var held []float64
	for i, hosts := range []int{10_000, 100_000, 1_000_000} {
		held = append(held, retained(t, standard(), healthyBase, nil, hosts))
		growth.add(whole(hosts), whole(held[i]/1024))
	}
	s.target("Flat: within 20% from 10,000 hosts to a million", math.Abs(held[2]/held[0]-1) <= 0.2, "%.2fx", held[2]/held[0])
}
