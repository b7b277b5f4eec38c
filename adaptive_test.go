package steady_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

func TestAdaptiveLimitStaysBetweenItsFloorAndPerHost(t *testing.T) {
	for _, c := range []struct{ floor, perHost, want int }{{0, 1000, 4}, {20, 1000, 20}, {20, 10, 10}} {
		inBubbleNamed(t, fmt.Sprint(c), func(t *testing.T) {
			latency := 10 * time.Millisecond
			host := newModelHost(func(*http.Request, time.Duration, *rand.Rand) modelAnswer { return modelAnswer{after: latency} })
			traffic := newModelTraffic(t, host, adaptiveLimitOn, func(o *steady.Options) {
				o.Concurrency.AdaptiveFloor, o.Concurrency.PerHost = c.floor, c.perHost
			})
			for range 100 {
				get(t.Context(), traffic.client, traffic.url)
			}
			latency = 5 * time.Second
			traffic.burst(1)
			time.Sleep(time.Second)
			traffic.burst(99)
			traffic.calls.Wait()
			assert.Equal(t, c.want, 100-traffic.failed)
		})
	}
}

func TestAdaptiveLimitFallsOnSignsOfOverload(t *testing.T) {
	for status, limited := range map[int]bool{429: true, 503: true, 404: false} {
		inBubbleNamed(t, fmt.Sprint(status), func(t *testing.T) {
			answer := modelAnswer{after: 10 * time.Millisecond}
			host := newModelHost(func(*http.Request, time.Duration, *rand.Rand) modelAnswer { return answer })
			traffic := newModelTraffic(t, host, adaptiveLimitOn, singleAttempt)
			traffic.burst(100)
			traffic.calls.Wait()
			answer.status = status
			for range 15 {
				get(t.Context(), traffic.client, traffic.url)
				time.Sleep(time.Millisecond)
			}
			answer.status = 200
			traffic.burst(100)
			traffic.calls.Wait()
			assert.Equal(t, limited, traffic.failed > 0)
		})
	}
}

func TestSlowCallsOpenTheBreakerButAreReturned(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, _ := newClient(t, checkedBase(t, server), func(o *steady.Options) {
			o.Breaker.SlowCall, o.Breaker.ConsecutiveFailures = time.Second, 2
		})
		for _, latency := range []time.Duration{time.Second, time.Second, 2 * time.Second, 2 * time.Second} {
			server.Script(httptestutil.Delay(latency, httptestutil.Status(200)))
			assert.Equal(t, 200, get(t.Context(), client, server.URL).status)
		}
		require.ErrorIs(t, get(t.Context(), client, server.URL).err, steady.ErrCircuitOpen)
		assert.Len(t, server.Requests(), 4)
	})
}
