package steady_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/strategies"
)

var errDatabaseBusy, errNoSuchRow = errors.New("busy"), errors.New("no such row")

func databaseBusy(err error) bool { return errors.Is(err, errDatabaseBusy) }

// queryFailing returns a function that fails with each error in turn, and counts its runs.
func queryFailing(errs ...error) func(context.Context) (int, error) {
	runs := 0
	return func(context.Context) (int, error) {
		if runs++; runs <= len(errs) {
			return runs, errs[runs-1]
		}
		return runs, nil
	}
}

func queryHanging(ctx context.Context) (int, error) { <-ctx.Done(); return 1, ctx.Err() }

func TestDoRetriesWhatThePredicateCallsTransient(t *testing.T) {
	busy := errDatabaseBusy
	for name, c := range map[string]struct {
		transient                 func(error) bool
		errs                      []error
		value, attempts, failures int
		err                       error
	}{
		"recovers":     {databaseBusy, []error{busy, busy}, 3, 3, 2, nil},
		"gives up":     {databaseBusy, []error{busy, busy, busy, busy}, 0, 4, 4, busy},
		"an answer":    {databaseBusy, []error{errNoSuchRow}, 0, 1, 0, errNoSuchRow},
		"no predicate": {nil, []error{errNoSuchRow}, 0, 1, 1, errNoSuchRow},
	} {
		inBubbleNamed(t, name, func(t *testing.T) {
			// The layers that are about HTTP are passed by.
			_, transport := newClient(t, modelByHost(nil), hedgeEachSecond(1), exactRetriesEachSecond, threeEndpoints, fallingBackTo(spareAnswer),
				rateLimited(strategies.RateLimit{FollowHeaders: true}), func(o *steady.Options) { o.Breaker.SamplingDuration = time.Minute })
			ctx, report := withReportOf(t)
			value, err := steady.Do(ctx, transport, c.transient, "db", queryFailing(c.errs...))
			require.ErrorIs(t, err, c.err)
			assert.Equal(t, c.value, value)
			assert.Equal(t, c.attempts, report.Attempts)
			assert.Equal(t, "db", report.Events[0].Key)
			assert.Equal(t, c.failures, transport.Breakers().List()[0].Failures)
		})
	}
}

func TestDoTimesOutAndShowsItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, transport := newClient(t, modelByHost(nil), exactRetriesEachSecond, func(o *steady.Options) {
			o.AttemptTimeout, o.TotalTimeout = 2*time.Second, 4*time.Second
		})
		var left []time.Duration
		_, err := steady.Do(t.Context(), transport, databaseBusy, "db", func(ctx context.Context) (int, error) {
			deadline, _ := ctx.Deadline()
			left = append(left, time.Until(deadline))
			return queryHanging(ctx)
		})
		require.ErrorIs(t, err, steady.ErrTotalTimeout)
		assert.Equal(t, []time.Duration{2 * time.Second, time.Second}, left)
	})
}

func TestDoIsRefusedByKey(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, transport := newClient(t, modelByHost(nil), rateLimited(strategies.RateLimit{PerSecond: 0.001, Burst: 2}), func(o *steady.Options) {
			o.Breaker.ConsecutiveFailures, o.Concurrency.PerHost = 1, 1
		})
		do := func(key string, fn func(context.Context) (int, error)) error {
			_, err := steady.Do(t.Context(), transport, databaseBusy, key, fn)
			return err
		}
		require.ErrorIs(t, do("failing", queryFailing(errDatabaseBusy)), errDatabaseBusy)
		require.ErrorIs(t, do("failing", queryFailing()), steady.ErrCircuitOpen)

		require.NoError(t, do("db", func(context.Context) (int, error) {
			assert.ErrorIs(t, do("db", queryFailing()), steady.ErrConcurrencyLimit)
			return 0, nil
		}))
		assert.Panics(t, func() { _ = do("db", func(context.Context) (int, error) { panic("boom") }) })
		require.ErrorIs(t, do("db", queryFailing()), steady.ErrRateLimit, "the panic kept no permit")

		require.ErrorContains(t, do("", queryFailing()), "needs a key")
		require.ErrorContains(t, do("db", nil), "needs a key and a function")
	})
}

func TestDoHoldsNoCancellationAgainstTheDependency(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, transport := newClient(t, modelByHost(nil))
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		_, err := steady.Do(ctx, transport, nil, "db", queryHanging)
		require.ErrorIs(t, err, context.Canceled)
		assert.Zero(t, transport.Breakers().List()[0].Attempts)
	})
}

func TestDoAroundAClientRetriesInOnePlace(t *testing.T) {
	for name, transient := range map[string]func(error) bool{"outside": databaseBusy, "inside": nil} {
		inBubbleNamed(t, name, func(t *testing.T) {
			host := modelScript(modelAnswer{err: errDatabaseBusy})
			client, transport := newClient(t, host, exactRetriesEachSecond)
			_, err := steady.Do(t.Context(), transport, transient, "fetch", func(ctx context.Context) (string, error) {
				r := get(ctx, client, "http://a.test")
				return r.body, r.err
			})
			require.ErrorIs(t, err, errDatabaseBusy)
			assert.Len(t, host.visits(), 4)
		})
	}
}

// An errgroup cancels the others with the first error as the cause.
func TestDoTakesAnotherCallsTimeoutAsTheCauseForACancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, transport := newClient(t, modelByHost(nil))
		_, timeout := steady.Do(t.Context(), transport, nil, "slow", queryHanging)
		require.ErrorIs(t, timeout, steady.ErrAttemptTimeout)

		ctx, cancel := context.WithCancelCause(t.Context())
		time.AfterFunc(5*time.Second, func() { cancel(timeout) })
		_, err := steady.Do(ctx, transport, nil, "db", queryHanging)
		require.ErrorIs(t, err, context.Canceled)
		assert.Zero(t, transport.Breakers().List()[0].Failures)
	})
}
