package telemetry_test

import (
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/telemetry"
)

func TestGaugeFollowsTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeters()
		transport := newTransport(t, touchy, telemetry.Metrics(m))
		expect := func(state string) {
			t.Helper()
			assert.Equal(t, inState(state), m.by(t, "steady.breaker.state", "state"))
			assert.Equal(t, inState(state), m.by(t, "steady.breakers", "state"))
			assert.Equal(t, counts{"shop " + api: 1}, m.by(t, "steady.breaker.state", "client", "key"))
		}
		get(transport, api)
		expect("closed")
		get(transport, api+"/500")
		expect("open")

		time.Sleep(time.Second)
		go get(transport, api+"/hang")
		synctest.Wait()
		expect("half_open")
		time.Sleep(time.Minute)
		get(transport, api)
		expect("closed")
		require.NoError(t, transport.Breakers().Isolate(api))
		expect("isolated")

		assert.Equal(t,
			counts{"closed open": 1, "open half_open": 2, "half_open open": 1, "half_open closed": 1, "closed isolated": 1},
			m.by(t, "steady.breaker.transitions", "from", "to"))
	})
}

func TestGaugeShowsTroubledKeysFirst(t *testing.T) {
	m := newMeters()
	transport := newTransport(t, touchy, telemetry.Metrics(m))
	for i := range 300 {
		get(transport, fmt.Sprintf("http://a%d.test", i))
	}
	for i := range 10 {
		require.NoError(t, transport.Breakers().Isolate(fmt.Sprintf("http://m%d.test", i)))
	}
	get(transport, "http://z.test/500")
	assert.Equal(t, counts{"open": 1, "half_open": 0, "isolated": 10, "closed": 39}, m.by(t, "steady.breaker.state", "state"))
	assert.Equal(t, counts{"open": 1, "half_open": 0, "isolated": 10, "closed": 300}, m.by(t, "steady.breakers", "state"))
}

func TestLoadOfNamesakesAddsUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMeters()
		var calls sync.WaitGroup
		for range 2 {
			transport := newTransport(t, telemetry.Metrics(m), func(o *steady.Options) { o.Concurrency.Limit, o.Concurrency.QueueSize = 2, 5 })
			for range 3 {
				calls.Go(func() { get(transport, api+"/hang") })
			}
		}
		synctest.Wait()
		assert.Equal(t, counts{"shop": 4}, m.by(t, "steady.calls.in_flight", "client"))
		assert.Equal(t, counts{"shop": 2}, m.by(t, "steady.calls.queued", "client"))
		calls.Wait()
		assert.Equal(t, counts{"shop": 0}, m.by(t, "steady.calls.in_flight", "client"))
		assert.Equal(t, counts{"shop": 0}, m.by(t, "steady.calls.queued", "client"))
	})
}

func TestNamesakesDoNotHideAnOpenBreaker(t *testing.T) {
	for _, name := range []string{"shop", ""} {
		for failing := range 3 {
			t.Run(fmt.Sprint(name, failing), func(t *testing.T) {
				m, elsewhere := newMeters(), newMeters()
				get(newTransport(t, steady.WithName(name), telemetry.Metrics(elsewhere)), api)
				var transports [3]*steady.Transport
				for i := range transports {
					transports[i] = newTransport(t, touchy, steady.WithName(name), telemetry.Metrics(m))
					get(transports[i], api)
				}
				get(transports[failing], api+"/500")
				assert.Equal(t, inState("open"), m.by(t, "steady.breaker.state", "state"))
				assert.Equal(t, inState("open"), m.by(t, "steady.breakers", "state"))
				assert.Equal(t, counts{name: 4}, m.by(t, "steady.call.duration", "client"))
				assert.Equal(t, inState("closed"), elsewhere.by(t, "steady.breaker.state", "state"))

				require.NoError(t, transports[failing].Close())
				assert.Equal(t, inState("closed"), m.by(t, "steady.breaker.state", "state"))
			})
		}
	}
}

func TestProviderNeedNotBeComparable(t *testing.T) {
	provider := struct {
		meters
		_ []string
	}{meters: newMeters()}
	get(newTransport(t, telemetry.Metrics(provider)), "http://one.test")
	get(newTransport(t, telemetry.Metrics(provider)), "http://two.test")
	assert.Len(t, provider.by(t, "steady.breaker.state", "key"), 2)
}

// The global provider forwards only to the first one that is set, so repeated runs share it.
var globalMeters = newMeters()

func TestNilMeansTheGlobalProviderEvenIfSetLater(t *testing.T) {
	early := newTransport(t, touchy, telemetry.Metrics(nil))
	otel.SetMeterProvider(globalMeters)
	late := newTransport(t, touchy, telemetry.Metrics(nil))
	before := globalMeters.by(t, "steady.call.duration")[""]
	get(early, api+"/500")
	get(late, api)
	assert.Equal(t, inState("open"), globalMeters.by(t, "steady.breaker.state", "state"))
	assert.Equal(t, before+2, globalMeters.by(t, "steady.call.duration")[""])
}

func TestTransportsComeAndGoDuringCollection(t *testing.T) {
	m := newMeters()
	get(newTransport(t, touchy, telemetry.Metrics(m)), api+"/500")
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() {
		for range 200 {
			transport, err := steady.NewStandardTransport(steady.WithName("shop"), steady.WithBase(byPath), telemetry.Metrics(m))
			if assert.NoError(t, err) {
				get(transport, api)
				assert.NoError(t, transport.Close())
			}
		}
	})
	for range 200 {
		assert.Equal(t, inState("open"), m.by(t, "steady.breaker.state", "state"))
	}
}
