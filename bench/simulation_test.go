package bench

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/steady-http/steady/httptestutil"
)

// A scenario is Poisson traffic before, during and after a fault.
type scenario struct {
	name   string
	chart  string  // the file name of its chart, if it has one
	aside  string  // added to the rate in the chart
	rate   float64 // calls a second, from all clients to all hosts
	length time.Duration
	fault  fault
	// servable is the share of the calls begun during the fault that a client is
	// held to. The failure of the others does not count as a loss.
	servable float64

	clients  int                     // separate instances of the subject; zero is one
	deadline time.Duration           // the callers' own; zero is none
	host     func(*rand.Rand) string // picks a call's host; nil is sickHost

	warmUp, coolDown time.Duration // zero is 30 s and 90 s
}

// The fault strikes the hosts whose names end in sickHost.
const (
	sickHost    = "sick.test"
	healthyHost = "healthy.test"
)

func sick(host string) bool { return strings.HasSuffix(host, sickHost) }

// A trace is all that happened in one run of a scenario.
type trace struct {
	scenario
	calls    []call
	requests []request // as sick hosts received them
}

// Times count from the start of the fault.
type call struct {
	at, took time.Duration
	sick, ok bool
}

type request struct {
	at     time.Duration
	status int
}

type simulation struct {
	start time.Time // of the fault

	mu sync.Mutex
	trace
	server server
	rng    *rand.Rand
}

// play runs a scenario on whichever clock the caller has.
func play(sc scenario, wrap wrapper, seed uint64) trace {
	warmUp, coolDown := cmp.Or(sc.warmUp, 30*time.Second), cmp.Or(sc.coolDown, 90*time.Second)
	s := &simulation{
		start: time.Now().Add(warmUp), trace: trace{scenario: sc},
		server: sc.fault(sc.length), rng: rand.New(rand.NewPCG(seed, 1)),
	}
	clients := make([]*http.Client, max(1, sc.clients))
	for i := range clients {
		clients[i] = &http.Client{Transport: wrap(httptestutil.RoundTripFunc(s.serve))}
	}

	var calls sync.WaitGroup
	traffic, gap := rand.New(rand.NewPCG(seed, 2)), exponential(scale(time.Second, 1/sc.rate))
	for at := -warmUp; at < sc.length+coolDown; at += gap(traffic) {
		time.Sleep(at - time.Since(s.start))
		client, host := clients[traffic.IntN(len(clients))], sickHost
		if sc.host != nil {
			host = sc.host(traffic)
		}
		calls.Go(func() { s.call(client, host) })
	}
	calls.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.trace
}

func (s *simulation) call(client *http.Client, host string) {
	ctx := context.Background()
	if s.deadline > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, s.deadline)
		defer cancel()
	}
	at := time.Since(s.start)
	err := consume(client.Do(get(ctx, "http://"+host+"/")))

	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, call{at: at, took: time.Since(s.start) - at, sick: sick(host), ok: err == nil})
}

func (s *simulation) serve(req *http.Request) (*http.Response, error) {
	r := fine
	if sick(req.URL.Host) {
		s.mu.Lock()
		at := time.Since(s.start)
		r = s.server(at, s.rng)
		s.requests = append(s.requests, request{at, r.status})
		s.mu.Unlock()
	}
	// In a bubble, a timer of zero can crash the race detector.
	select {
	case <-time.After(max(r.after, time.Nanosecond)):
	case <-req.Context().Done():
		return nil, context.Cause(req.Context())
	}
	resp := response(req, r.status, smallBody)
	maps.Copy(resp.Header, r.header)
	return resp, nil
}

// simulate plays a scenario in virtual time.
func simulate(t *testing.T, sc scenario, wrap wrapper, seed uint64) (result trace) {
	synctest.Test(t, func(*testing.T) {
		result = play(sc, wrap, seed)
		time.Sleep(2 * time.Hour) // for whatever a subject left running
	})
	return result
}

// A tally is what a subject cost in a scenario.
type tally struct {
	lost   float64 // calls that failed and need not have
	failed float64 // all calls that failed
	wasted float64 // requests to sick hosts that produced no successful call
	waited float64 // seconds spent on calls that then failed
	spent  float64 // seconds spent on all calls
	calls  float64
}

func (t *tally) add(other tally, weight float64) {
	t.lost += weight * other.lost
	t.failed += weight * other.failed
	t.wasted += weight * other.wasted
	t.waited += weight * other.waited
	t.spent += weight * other.spent
	t.calls += weight * other.calls
}

func (tr trace) tally() tally {
	t := tally{calls: float64(len(tr.calls)), wasted: float64(len(tr.requests))}
	var struck, struckAndFailed float64
	for _, c := range tr.calls {
		inFault := c.sick && during(c.at, tr.length)
		t.spent += c.took.Seconds()
		if inFault {
			struck++
		}
		if c.ok && c.sick {
			t.wasted--
		}
		if !c.ok {
			t.failed++
			t.waited += c.took.Seconds()
		}
		if !c.ok && inFault {
			struckAndFailed++
		}
	}
	t.lost = t.failed - min(struckAndFailed, struck*(1-tr.servable))
	return t
}

// compare returns each subject's mean tally over several seeds, and its first trace.
func compare(t *testing.T, sc scenario, subjects []subject) ([]tally, []trace) {
	// The length varies, or a figure would depend on where in its cycle of probes a breaker happens to be.
	lengths := []float64{1, 0.93, 1.07}
	if *brief {
		lengths = lengths[:1]
	}
	tallies, traces := make([]tally, len(subjects)), make([]trace, len(subjects))
	t.Run(sc.name, func(t *testing.T) {
		for i, s := range subjects {
			t.Run(s.name, func(t *testing.T) {
				t.Parallel()
				for seed, factor := range lengths {
					varied := sc
					varied.length = scale(sc.length, factor)
					tr := simulate(t, varied, s.wrap, uint64(seed))
					tallies[i].add(tr.tally(), 1/float64(len(lengths)))
					if seed == 0 {
						traces[i] = tr
					}
				}
			})
		}
	})
	return tallies, traces
}

func (tr trace) count(matches func(request) bool) (requests float64) {
	for _, r := range tr.requests {
		if matches(r) {
			requests++
		}
	}
	return requests
}
