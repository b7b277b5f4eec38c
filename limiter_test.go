package steady_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func limitedTo(limits strategies.Concurrency) steady.Option {
	return func(o *steady.Options) { o.Concurrency = limits }
}

func TestLimiterDefaults(t *testing.T) {
	for hosts, want := range map[int]int64{1: 1000, 10: 4000} {
		synctest.Test(t, func(t *testing.T) {
			var sent atomic.Int64
			client, _ := newClient(t, cannedBase(func(*http.Request) (int, error) {
				sent.Add(1)
				time.Sleep(time.Second)
				return 200, nil
			}))
			var calls sync.WaitGroup
			for i := range int(want) + 50 {
				calls.Go(func() { get(t.Context(), client, fmt.Sprint("http://host", i%hosts)) })
			}
			calls.Wait()
			assert.Equal(t, want, sent.Load())
		})
	}
}

func TestLimiterRefusalNamesItsOption(t *testing.T) {
	for option, c := range map[string]struct {
		limits strategies.Concurrency
		took   time.Duration
	}{
		"Concurrency.Limit":        {strategies.Concurrency{Limit: 2, PerHost: 5}, 0},
		"Concurrency.PerHost":      {strategies.Concurrency{Limit: 5, PerHost: 2}, 0},
		"Concurrency.QueueSize":    {strategies.Concurrency{Limit: 1, QueueSize: 1}, 0},
		"Concurrency.QueueTimeout": {strategies.Concurrency{Limit: 2, QueueSize: 1, QueueTimeout: time.Second}, time.Second},
	} {
		t.Run(option, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.use(limitedTo(c.limits))
				s.Script(okAfter(5 * time.Second))
				first, second := s.start(t.Context(), s.URL), s.start(t.Context(), s.URL)
				body := newSpiedBody()
				r := s.do("POST", body)
				require.ErrorIs(t, r.err, steady.ErrConcurrencyLimit)
				require.ErrorContains(t, r.err, option)
				assert.Equal(t, c.took, r.took)
				assert.True(t, body.closed.Load())
				assert.Equal(t, []int{200, 200}, []int{(<-first).status, (<-second).status})
				assert.Zero(t, s.breaker().Failures)
			})
		})
	}
}

func TestLimiterQueueIsInOrderAndOutsideTheTotalTimeout(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(limitedTo(strategies.Concurrency{Limit: 1, QueueSize: 9}), func(o *steady.Options) { o.TotalTimeout = 3 * time.Second })
		s.Script(okAfter(2 * time.Second))
		var calls []<-chan reply
		for range 5 {
			calls = append(calls, s.start(t.Context(), s.URL))
		}
		require.ErrorIs(t, s.cancelledAfter(time.Second).err, context.Canceled)
		for i, call := range calls {
			r := <-call
			assert.Equal(t, 200, r.status)
			assert.Equal(t, time.Duration(i+1)*2*time.Second, r.took)
		}
	})
}

func TestLimiterPermitEndsWithRoundTrip(t *testing.T) {
	onStage(t, func(t *testing.T, s *stage) {
		s.use(limitedTo(strategies.Concurrency{Limit: 1}))
		resp, err := s.client.Get(s.URL)
		require.NoError(t, err)
		defer resp.Body.Close()
		assert.Equal(t, 200, s.get().status)
	})
}

func TestLimiterHoldsAPermitUntilTheBodyEnds(t *testing.T) {
	for name, end := range map[string]func(io.ReadCloser, context.CancelFunc){
		"read":      func(body io.ReadCloser, _ context.CancelFunc) { _, _ = io.ReadAll(body) },
		"closed":    func(body io.ReadCloser, _ context.CancelFunc) { body.Close() },
		"cancelled": func(_ io.ReadCloser, cancel context.CancelFunc) { cancel() },
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, func(t *testing.T, s *stage) {
				s.use(limitedTo(strategies.Concurrency{Limit: 1, HoldUntilBodyEnds: true}))
				s.Script(httptestutil.Respond(200, "download"))
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				resp, err := s.client.Do(newRequest(ctx, "GET", s.URL, nil))
				require.NoError(t, err)
				require.ErrorIs(t, s.get().err, steady.ErrConcurrencyLimit)
				end(resp.Body, cancel)
				synctest.Wait()
				assert.Equal(t, 200, s.get().status)

				resp.Body.Close()
				inFlight, _ := s.transport.InFlight()
				assert.Zero(t, inFlight, "a permit is returned once")
			})
		})
	}
}
