package soak

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/clients"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

var (
	length = flag.Duration("soak", 0, "keep running rounds for this long")
	seed   = flag.Uint64("seed", 1, "seed of the random draws")
)

const (
	minRounds      = 5
	warmRounds     = 2 // fill the pools and the bounded tables
	callers        = 24
	callsPerCaller = 25
	heapSlack      = 512 << 10
)

func TestSoak(t *testing.T) {
	// The clock is virtual in the bubble, so the real one is watched from outside.
	var more atomic.Bool
	if *length > 0 {
		more.Store(true)
		go func() {
			select {
			case <-time.After(*length):
				more.Store(false)
			case <-t.Context().Done():
			}
		}()
	}

	synctest.Test(t, func(t *testing.T) {
		s := newSoak(t)
		defer s.close()
		synctest.Wait()
		before := goleak.IgnoreCurrent()

		var warmHeap int64
		rounds := 0
		for ; (rounds < minRounds || more.Load()) && !t.Failed(); rounds++ {
			s.storm()
			s.checkNothingIsLeft()
			s.checkProbesAreFree()
			s.checkNothingIsLeft()
			for _, l := range s.links {
				l.replaceServer()
			}
			synctest.Wait()
			require.NoError(t, goleak.Find(before, goleak.IgnoreAnyFunction("net/http.(*Server).Serve")))
			if rounds+1 == warmRounds {
				warmHeap = liveHeap()
			}
		}
		heap := liveHeap()
		t.Logf("seed %d: %d rounds, %d calls; heap %d KiB when warm, %d KiB at the end; %v",
			*seed, rounds, rounds*callers*callsPerCaller, warmHeap>>10, heap>>10, s.seen)
		if t.Failed() {
			return
		}
		assert.Less(t, heap, warmHeap+heapSlack, "the heap has grown")
		for _, what := range []strategies.EventKind{
			strategies.EventRetry, strategies.EventRetryWithheld, strategies.EventWait, strategies.EventRefusal, strategies.EventTimeout,
			strategies.EventHedge, strategies.EventFailover, strategies.EventFallback, strategies.EventResume,
			"to half_open", "to isolated", "canceled", "recovered", "panic", "reload", "whole body",
		} {
			assert.Positive(t, s.seen[string(what)], "the run never met: %s", what)
		}
	})
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // which empties what the first left in a sync.Pool
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

type soak struct {
	*world
	t        *testing.T
	links    []*link
	registry *clients.Registry
	clients  []*http.Client
	composed *steady.Transport // has the layers in another order, and a user's between them

	seenMu sync.Mutex
	seen   map[string]int
}

func (s *soak) saw(what string) {
	s.seenMu.Lock()
	defer s.seenMu.Unlock()
	s.seen[what]++
}

func newSoak(t *testing.T) *soak {
	s := &soak{t: t, world: &world{dice: dice{random: rand.New(rand.NewPCG(*seed, 0))}}, seen: map[string]int{}}
	base := func(config httptestutil.Config) steady.Option {
		l := newLink(s.world, config)
		s.links = append(s.links, l)
		return steady.WithBase(httptestutil.CheckBodies(t, l))
	}
	lastGood, err := strategies.NewLastGood(strategies.LastGoodOptions{MaxBytes: 32 << 10, Public: true})
	require.NoError(t, err)
	hooks := func(o *steady.Options) { s.hook(o, lastGood) }

	s.registry, err = clients.Setup{
		Options: []steady.Option{hooks},
		Clients: map[string]clients.Client{
			"http1": {Options: []steady.Option{base(httptestutil.Config{InMemory: true})}},
			"http2": {Options: []steady.Option{base(httptestutil.Config{InMemory: true, HTTP2: true})}},
		},
	}.Parse(s.settings())
	require.NoError(t, err)
	for _, name := range []string{"http1", "http2"} {
		client, err := s.registry.Client(name)
		require.NoError(t, err)
		s.clients = append(s.clients, client)
	}

	s.composed, err = steady.Compose(s.otherOrder,
		func(o *steady.Options) { *o = s.registry.Transports()[0].Options() }, base(httptestutil.Config{InMemory: true}))
	require.NoError(t, err)
	s.clients = append(s.clients, &http.Client{Transport: s.composed})
	return s
}

func (s *soak) close() {
	assert.NoError(s.t, s.registry.Close())
	for _, l := range s.links {
		l.server.Load().Close()
	}
}

// settings draws a configuration file with every layer on.
func (s *soak) settings() []byte {
	d := &s.dice
	return fmt.Appendf(nil, `
defaults:
  total_timeout: %v
  total_timeout_covers_body: %v
  attempt_timeout: 200ms
  body_idle_timeout: 150ms
  max_keys: 8
  concurrency: {limit: %d, per_host: 6, queue_size: 4, queue_timeout: 100ms, adaptive: %v, adaptive_floor: 3, hold_until_body_ends: %v}
  retry: {max_retries: %d, delay: 20ms, jitter: %v, writes: %s, generate_idempotency_key: %v, budget: {ratio: 0.5, reserve: 20}}
  breaker: {consecutive_failures: 4, minimum_throughput: 10, break_duration: 50ms, max_break_duration: 200ms, probe_lease: 100ms, slow_call: 150ms}
  hedge: {max_hedges: %d, delay: %v}
  endpoints: [{url: "http://a.test", weight: 2}, {url: "http://b.test", weight: 1}]
  rate_limit: {per_second: %d, burst: 3, per_client: %v, max_wait: 100ms, shared_pause: 50ms, follow_headers: %v}
  buffer: {max_bytes: 2000}
  resume: {max_resumes: 3}
clients:
  http1: {base_url: "http://a.test", headers: {Authorization: soak}}
  http2: {base_url: "http://b.test"}
`,
		pick(d, 30*tick, 100*tick), d.oneIn(2), pick(d, 4, 50), d.oneIn(2), d.oneIn(2),
		1+d.below(3), pick(d, 0, 0.5), pick(d, "never", "unsent", "idempotent", "always"), d.oneIn(2),
		1+d.below(2), d.ticks(4), pick(d, 100, 1000), d.oneIn(2), d.oneIn(4))
}

// hook adds functions of a user's, which panic now and then, and an observer.
func (s *soak) hook(o *steady.Options, lastGood *strategies.LastGood) {
	o.Classifier = func(req *http.Request, resp *http.Response, err error) classify.Verdict {
		if s.strikes(10) {
			classify.Peek(resp, 100)
		}
		s.mayPanic(300)
		return classify.Default(req, resp, err)
	}
	if o.Name == "http2" {
		o.Key = func(*http.Request) string { s.mayPanic(500); return "" }
	}
	o.Retry.DelayFunc = func(retry int) time.Duration { s.mayPanic(100); return time.Duration(retry) * tick }
	o.Prepare = func(*http.Request) error {
		if s.mayPanic(300); s.strikes(100) {
			return errors.New("no token")
		}
		return nil
	}
	o.Fallback.LastGood = lastGood
	o.Fallback.Func = func(_ *http.Request, resp *http.Response, err error) (*http.Response, error) {
		if s.mayPanic(100); s.strikes(3) {
			return &http.Response{StatusCode: http.StatusNonAuthoritativeInfo}, nil
		}
		return resp, err
	}
	o.Observers = append(o.Observers, func(_ context.Context, e steady.Event) {
		switch e.Kind {
		case strategies.EventDone:
			s.saw(string(e.Outcome))
		case strategies.EventTransition:
			s.saw("to " + string(e.To))
		default:
			s.saw(string(e.Kind))
		}
		s.mayPanic(200)
	})
}

func (s *soak) otherOrder(o *steady.Options) []steady.Layer {
	users := strategies.LayerFunc(func(next http.RoundTripper) http.RoundTripper {
		return httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) { return next.RoundTrip(req.Clone(req.Context())) })
	})
	return []steady.Layer{
		o.Fallback, strategies.TotalTimeout{Duration: o.TotalTimeout}, o.Hedge, o.Resume, users, o.Retry, o.Endpoints, o.Breaker,
		o.Concurrency, o.RateLimit, users, strategies.AttemptTimeout{Duration: o.AttemptTimeout},
		strategies.IdleTimeout{Body: o.BodyIdleTimeout}, o.Buffer, o.Prepare,
	}
}

func (s *soak) transports() []*steady.Transport { return append(s.registry.Transports(), s.composed) }

// storm makes one round of calls, while an operator meddles.
func (s *soak) storm() {
	s.stormy.Store(true)
	defer s.stormy.Store(false)
	var calls, operator sync.WaitGroup
	var over atomic.Bool
	for range callers {
		calls.Go(func() {
			for range callsPerCaller {
				s.survive(s.call)
				time.Sleep(s.ticks(10))
			}
		})
	}
	operator.Go(func() {
		for !over.Load() {
			s.survive(s.meddle)
			time.Sleep(s.ticks(40))
		}
	})
	calls.Wait()
	over.Store(true)
	operator.Wait()
}

func (s *soak) survive(f func()) {
	defer func() {
		if p := recover(); p == errPlannedPanic { //nolint:errorlint // it must come back as it was thrown
			s.saw("panic")
		} else if p != nil {
			panic(p)
		}
	}()
	f()
}

func (s *soak) host() string {
	if s.oneIn(10) {
		return fmt.Sprintf("stranger%d.test", s.below(1<<30))
	}
	return pick(&s.dice, "a.test", "a.test", "b.test", "c.test")
}

func (s *soak) meddle() {
	s.sickHost.Store(s.host())
	breakers := pick(&s.dice, s.transports()...).Breakers()
	switch s.below(8) {
	case 0, 1, 2:
		assert.NoError(s.t, s.registry.ReloadFrom(s.settings()))
		s.saw("reload")
	case 3:
		assert.Error(s.t, s.registry.ReloadFrom([]byte("clients: {http1: {total_timeout: -1s}}")))
	case 4, 5:
		key := "http://" + s.host() + ":80"
		defer breakers.Reset(key) //nolint:errcheck // like Isolate, it may find every key in use
		_ = breakers.Isolate(key)
		time.Sleep(s.ticks(20))
	case 6:
		defer breakers.ResetAll()
		breakers.IsolateAll()
		time.Sleep(s.ticks(5))
	default:
		pick(&s.dice, s.clients...).CloseIdleConnections()
	}
}

// call makes one call of a random kind. Its parent context lasts the whole test,
// so a child that is never released shows in the heap.
func (s *soak) call() {
	ctx := s.t.Context()
	switch s.below(8) {
	case 0:
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		after(s.ticks(10), cancel)
	case 1:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.ticks(30))
		defer cancel()
	case 2:
		ctx = steady.PerRequest(ctx, steady.RequestOptions{Report: new(steady.Report), MaxRetries: new(s.below(5)), MaxBufferBytes: new(int64(s.below(50_000)))})
	}
	if s.oneIn(15) {
		s.callFunction(ctx)
		return
	}

	client := *pick(&s.dice, s.clients...)
	if s.oneIn(8) {
		client.Timeout = s.ticks(30)
	}
	size := pick(&s.dice, 0, 100, 1500, 5000, 40_000)
	resp, err := client.Do(s.request(ctx, fmt.Sprintf("http://%s/%d", s.host(), size)))
	if err != nil {
		return
	}
	defer resp.Body.Close()
	switch s.below(6) {
	case 0:
		return
	case 1:
		after(s.ticks(5), func() { resp.Body.Close() })
	}
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode == http.StatusOK && resp.Request.Method != http.MethodHead {
		assert.True(s.t, strings.HasPrefix(content[:size], string(body)), "wrong bytes")
		if err == nil {
			assert.Equal(s.t, size, len(body), "a short body ended well")
			s.saw("whole body")
		}
	}
}

func (s *soak) request(ctx context.Context, url string) *http.Request {
	method := pick(&s.dice, "GET", "GET", "GET", "GET", "HEAD", "PUT", "POST", "POST")
	var body io.Reader
	if method[0] == 'P' {
		body = strings.NewReader(content[:100])
	}
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		panic(err)
	}
	if body != nil && s.oneIn(2) {
		req.Body, req.ContentLength, req.GetBody = s.newUpload(), -1, nil
		if !s.oneIn(3) {
			req.GetBody = func() (io.ReadCloser, error) { return s.newUpload(), nil }
		}
	}
	if s.oneIn(10) {
		req = pick(&s.dice, steady.KeyedWrite, steady.SafeToRepeat)(req)
	}
	return req
}

func (s *soak) callFunction(ctx context.Context) {
	always := func(error) bool { return true }
	_, _ = steady.Do(ctx, pick(&s.dice, s.transports()...), always, "database", func(ctx context.Context) (int, error) {
		s.mayPanic(20)
		select {
		case <-time.After(tick + s.ticks(30)):
			return 1, nil
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	})
}

// checkNothingIsLeft leaves response bodies to CheckBodies, at the test's end.
func (s *soak) checkNothingIsLeft() {
	time.Sleep(5 * time.Second) // for late dials and servers that stall
	for _, transport := range s.transports() {
		inFlight, queued := transport.InFlight()
		assert.Zero(s.t, inFlight, "permits")
		assert.Zero(s.t, queued, "places in the queue")
		for _, status := range transport.Breakers().List() {
			assert.Zero(s.t, status.InFlight, "users of %s", status.Key)
		}
		transport.CloseIdleConnections()
	}
	synctest.Wait()
	assert.Zero(s.t, s.connections.Load(), "connections")
	assert.Zero(s.t, s.uploads.Load(), "request bodies")
}

// checkProbesAreFree calls each key once. A probe that was never given back would refuse that call.
func (s *soak) checkProbesAreFree() {
	for _, transport := range s.transports() {
		for _, status := range transport.Breakers().List() {
			_, err := steady.Do(s.t.Context(), transport, nil, status.Key, func(context.Context) (int, error) { return 1, nil })
			assert.NoError(s.t, err, "%+v", status)
		}
	}
}
