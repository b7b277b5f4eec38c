package steady_test

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

// These run in real time, so a short timeout is only ever set against a server that never answers.
func TestOverTLSSockets(t *testing.T) {
	const brief = 30 * time.Millisecond
	quick := func(o *steady.Options) { o.Retry.Delay = time.Millisecond }
	for name, test := range map[string]func(*testing.T, *stage){
		"a retry recovers, with the same body": func(t *testing.T, s *stage) {
			s.Script(httptestutil.Reset(), httptestutil.RetryAfter(429, brief), httptestutil.Status(200))
			r := s.do("QUERY", strings.NewReader("query"))
			require.Equal(t, 200, r.status)
			assert.GreaterOrEqual(t, r.took, brief)
			assert.Equal(t, "query", string(s.Requests()[2].Body))
		},
		"a write is sent once": func(t *testing.T, s *stage) {
			s.Script(httptestutil.Status(503), httptestutil.Reset())
			assert.Equal(t, 503, s.do("POST", strings.NewReader("pay")).status)
			require.Error(t, s.do("POST", strings.NewReader("pay")).err)
			assert.Equal(t, 2, s.hits())
		},
		"successes share a connection": func(t *testing.T, s *stage) {
			s.Script(statusScript(200, 204, 404)...)
			for range 5 {
				require.NoError(t, s.get().err)
			}
			assert.Equal(t, 1, s.Connections())
		},
		"a hanging host times out and opens the breaker": func(t *testing.T, s *stage) {
			s.use(quick, func(o *steady.Options) {
				o.AttemptTimeout, o.Breaker = brief, strategies.Breaker{ConsecutiveFailures: 2, BreakDuration: time.Hour}
			})
			s.Script(httptestutil.Hang())
			requireOurTimeout(t, s.get().err, steady.ErrAttemptTimeout)
			require.ErrorIs(t, s.get().err, steady.ErrCircuitOpen)
		},
		"a stalled body times out": func(t *testing.T, s *stage) {
			s.use(func(o *steady.Options) { o.BodyIdleTimeout = brief })
			s.Script(httptestutil.Stall(200, ""))
			requireOurTimeout(t, s.get().err, steady.ErrBodyIdleTimeout)
		},
		"a blocked upload times out": func(t *testing.T, s *stage) {
			s.use(func(o *steady.Options) { o.TotalTimeout = brief })
			source, _ := io.Pipe()
			requireOurTimeout(t, s.do("POST", source).err, steady.ErrTotalTimeout)
		},
		"Client.Timeout is not retried": func(t *testing.T, s *stage) {
			s.client.Timeout = brief
			s.Script(httptestutil.Hang())
			require.Error(t, s.get().err)
			assert.Equal(t, []strategies.Reason{"deadline"}, s.reasons(strategies.EventDone))
		},
		"an untrusted certificate is not retried": func(t *testing.T, s *stage) {
			base := s.Transport()
			base.TLSClientConfig.RootCAs = nil
			s.use(quick, steady.WithBase(base))
			require.ErrorAs(t, s.get().err, new(*tls.CertificateVerificationError))
			assert.Equal(t, []strategies.Reason{"tls"}, s.reasons(strategies.EventAttempt))
			assert.Zero(t, s.breaker().Attempts)
		},
		"a refused connection is retried, and a write is known not to have arrived": func(t *testing.T, s *stage) {
			s.Close()
			require.Error(t, s.get().err)
			assert.Equal(t, []strategies.Reason{"connect", "connect", "connect"}, s.reasons(strategies.EventRetry))
			report := steady.Report{MayHaveArrived: true}
			send(s.client, newRequest(steady.PerRequest(t.Context(), steady.RequestOptions{Report: &report}), http.MethodPost, s.URL, nil))
			assert.False(t, report.MayHaveArrived)
		},
	} {
		for _, config := range []httptestutil.Config{{TLS: true}, {TLS: true, HTTP2: true}} {
			t.Run(name+"/"+config.String(), func(t *testing.T) {
				server := httptestutil.NewServer(config)
				defer server.Close()
				s := newStage(t, server)
				s.use(quick)
				test(t, s)
			})
		}
	}
}

// In real time, unlike in a bubble, calls hand their timers on to later calls.
func TestTimeoutsInRealTimeAreNeitherLostNorAnotherCalls(t *testing.T) {
	client, _ := newClient(t, cannedBase(func(req *http.Request) (int, error) {
		if req.URL.Path == "/hang" {
			<-req.Context().Done()
		}
		return 200, req.Context().Err()
	}), withoutRetries, func(o *steady.Options) { o.TotalTimeout, o.Breaker = 0, strategies.Breaker{} })
	call := func(path string, limit time.Duration) reply {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		return get(steady.PerRequest(ctx, steady.RequestOptions{AttemptTimeout: &limit}), client, "http://api.test"+path)
	}
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for i := range 30 {
				limit := time.Duration(1+i%5) * 200 * time.Microsecond
				call("/", limit) // may time out or not, and leaves a timer that is about to fire
				assert.NoError(t, call("/", time.Hour).err)
				r := call("/hang", 2*limit)
				assert.ErrorIs(t, r.err, steady.ErrAttemptTimeout)
				assert.True(t, 2*limit <= r.took && r.took < time.Minute, "%v of %v", r.took, 2*limit)
			}
		})
	}
	callers.Wait()
}

// Only in real time are alarms reused, so only there can a hedge miss its own.
func TestHedgesInRealTimeAreNeitherLostNorAnotherCalls(t *testing.T) {
	var hedges atomic.Int32
	base := cannedBase(func(req *http.Request) (int, error) {
		if strategies.ResendCount(req.Context()) > 0 {
			hedges.Add(1)
		} else if req.URL.Path == "/hang" {
			<-req.Context().Done()
			return 0, req.Context().Err()
		}
		return http.StatusOK, nil
	})
	patient, transport := newClient(t, base, func(o *steady.Options) {
		o.Hedge.MaxHedges, o.Hedge.Delay, o.Retry = 1, time.Hour, strategies.Retry{}
	})
	derived, err := transport.Derive(func(o *steady.Options) { o.Hedge.Delay = time.Microsecond })
	require.NoError(t, err)

	const callers, calls = 4, 100
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			for range calls {
				assert.NoError(t, get(t.Context(), patient, "http://api.test/").err)
				assert.NoError(t, get(t.Context(), &http.Client{Transport: derived}, "http://api.test/hang").err)
			}
		})
	}
	running.Wait()
	assert.EqualValues(t, callers*calls, hedges.Load())
}
