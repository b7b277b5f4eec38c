package httptestutil_test

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady/httptestutil"
)

var sayHello = httptestutil.RoundTripFunc(func(*http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: 200, Body: io.NopCloser(strings.NewReader("hello"))}, nil
})

func newChaos(t *testing.T, seed uint64, faults httptestutil.Faults) *httptestutil.Chaos {
	chaos, err := httptestutil.NewChaos(seed, faults)
	require.NoError(t, err)
	return chaos
}

// fates returns what became of n requests through chaos.
func fates(chaos *httptestutil.Chaos, n int) []string {
	client := &http.Client{Transport: chaos.Wrap(sayHello)}
	var all []string
	for range n {
		fate, err := readAll(client.Get("http://api.test"))
		if errors.Is(err, io.ErrUnexpectedEOF) {
			fate += " cut"
		} else if errors.Is(err, httptestutil.ErrChaos) {
			fate = "error"
		}
		all = append(all, fate)
	}
	return all
}

func TestChaosPassesTheKit(t *testing.T) {
	for name, faults := range map[string]httptestutil.Faults{
		"quiet": {},
		"slow":  {LatencyRate: 1, Latency: 500 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) { httptestutil.TestLayer(t, newChaos(t, 1, faults).Wrap) })
	}
}

func TestChaosKeepsItsRatesAndItsSeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const n = 5000
		faults := httptestutil.Faults{
			ErrorRate: 0.1, StatusRate: 0.2, Status: 502, CutRate: 0.3, CutAfter: 2, LatencyRate: 0.5, Latency: time.Second,
		}
		start := time.Now()
		got := fates(newChaos(t, 1, faults), n)
		assert.InDelta(t, 0.5, time.Since(start).Seconds()/n, 0.02)
		shares := map[string]float64{}
		for _, fate := range got {
			shares[fate] += 1.0 / n
		}
		assert.InDeltaMapValues(t, map[string]float64{"error": 0.1, "status 502": 0.2, "he cut": 0.3, "hello": 0.4}, shares, 0.02)
		assert.Equal(t, got[:100], fates(newChaos(t, 1, faults), 100))
		assert.NotEqual(t, got[:100], fates(newChaos(t, 2, faults), 100))
	})
}

func TestChaosSwitchesWhileInUse(t *testing.T) {
	chaos := newChaos(t, 1, httptestutil.Faults{})
	var callers sync.WaitGroup
	for range 4 {
		callers.Go(func() { assert.Subset(t, []string{"hello", "hello cut"}, fates(chaos, 50)) })
	}
	require.NoError(t, chaos.Set(httptestutil.Faults{CutRate: 1, CutAfter: 100}))
	callers.Wait()
	require.Error(t, chaos.Set(httptestutil.Faults{ErrorRate: 2}))
	assert.Equal(t, []string{"hello cut"}, fates(chaos, 1))
}

func TestChaosClosesTheBodyOfAnUnsentRequest(t *testing.T) {
	for name, test := range map[string]struct {
		faults httptestutil.Faults
		want   error
	}{
		"error":   {httptestutil.Faults{ErrorRate: 1}, httptestutil.ErrChaos},
		"status":  {httptestutil.Faults{StatusRate: 1, Status: 503}, nil},
		"latency": {httptestutil.Faults{LatencyRate: 1, Latency: time.Hour}, context.DeadlineExceeded},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			body, _ := io.Pipe()
			req := httptest.NewRequestWithContext(ctx, "POST", "/", body)
			_, err := newChaos(t, 1, test.faults).Wrap(sayHello).RoundTrip(req)
			require.ErrorIs(t, err, test.want, name)
			_, err = body.Read(nil)
			assert.ErrorIs(t, err, io.ErrClosedPipe, name)
		})
	}
}

func TestChaosCutsOnlyWhereThereIsABody(t *testing.T) {
	inBubbles(t, func(t *testing.T, cfg httptestutil.Config) {
		server, client := start(t, cfg, httptestutil.Status(204), httptestutil.Respond(200, ""), httptestutil.Status(200))
		client.Transport = newChaos(t, 1, httptestutil.Faults{CutRate: 1}).Wrap(httptestutil.CheckBodies(t, client.Transport))
		get(t, client, server.URL)
		get(t, client, server.URL)
		_, err := readAll(client.Head(server.URL))
		require.NoError(t, err)
		_, err = readAll(client.Get(server.URL))
		assert.ErrorIs(t, err, httptestutil.ErrChaos)
	})
}

func TestInvalidFaultsAreRefusedByName(t *testing.T) {
	for want, faults := range map[string]httptestutil.Faults{
		"ErrorRate is -1, must be from 0 to 1\nCutRate is NaN, must be from 0 to 1": {ErrorRate: -1, CutRate: math.NaN()},
		"StatusRate is 1.5, must be from 0 to 1":                                    {StatusRate: 1.5, Status: 500},
		"LatencyRate is +Inf, must be from 0 to 1":                                  {LatencyRate: math.Inf(1), Latency: 1},
		"ErrorRate + StatusRate + CutRate is 1.5, must be at most 1":                {ErrorRate: 1, CutRate: 0.5},
		"Status is 0, must be from 400 to 599":                                      {StatusRate: 0.1},
		"Status is 200, must be from 400 to 599":                                    {Status: 200},
		"CutAfter is -1, must be 0 or more":                                         {CutAfter: -1},
		"Latency is 0s, must be positive":                                           {LatencyRate: 0.1},
		"Latency is -1s, must be positive":                                          {Latency: -time.Second},
	} {
		_, err := httptestutil.NewChaos(1, faults)
		assert.EqualError(t, err, "httptestutil: invalid faults: "+want)
	}
}
