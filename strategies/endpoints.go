package strategies

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"sync"

	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/internal/origin"
)

// Endpoints are origins that serve the same API. A request addressed to any of
// them goes to the first whose breaker lets it; a retry or a hedge goes to
// another. One that has stopped giving good answers is passed over even before
// its breaker opens. Requests to other origins are left alone, and https never becomes http.
//
// Listing an endpoint trusts it with the credentials of every such request.
type Endpoints []Endpoint

// An Endpoint is one of [Endpoints].
type Endpoint struct {
	URL string // scheme, host and port only, such as "https://eu.example.com"
	// Weight is its share of the calls. Endpoints without one stand by, in order.
	Weight int
}

const (
	maxEndpoints = 64 // a call notes those that it has tried as bits
	maxWeight    = 1 << 24
)

// Wrap implements [Layer].
func (e Endpoints) Wrap(next http.RoundTripper) http.RoundTripper { return alone(e, next) }

func (e Endpoints) validate(v *validator) {
	if len(e) > maxEndpoints {
		v.fail("Endpoints", fmt.Sprintf("must hold at most %d, got %d", maxEndpoints, len(e)))
		return
	}
	var seen []string
	for i, endpoint := range e {
		field := fmt.Sprintf("Endpoints[%d].", i)
		v.require(endpoint.Weight >= 0 && endpoint.Weight <= maxWeight, field+"Weight", fmt.Sprint("must be between 0 and ", maxWeight))
		u, ok := parseOrigin(endpoint.URL)
		v.require(ok, field+"URL", "must be http:// or https:// and a host, with no user, path or query")
		if ok {
			v.require(!slices.Contains(seen, origin.Of(u)), field+"URL", "is listed twice")
			seen = append(seen, origin.Of(u))
		}
	}
}

func parseOrigin(text string) (*url.URL, bool) {
	u, err := url.Parse(text)
	if err == nil && u.Port() != "" {
		_, err = strconv.ParseUint(u.Port(), 10, 16)
	}
	return u, err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" &&
		u.User == nil && (u.Path == "" || u.Path == "/") && u.RawQuery == "" && u.Fragment == ""
}

func (e Endpoints) attach(s *Stack, next stage) stage {
	if len(e) == 0 {
		return next
	}
	stage := &failoverStage{breaker: s.breaker, next: next}
	for i, listed := range e {
		u, _ := parseOrigin(listed.URL)
		stage.endpoints = append(stage.endpoints, &endpoint{url: u, origin: origin.Of(u), weight: listed.Weight})
		stage.all |= 1 << i
		if u.Scheme == "https" {
			stage.secure |= 1 << i
		}
	}
	s.failover = stage
	return stage
}

type endpoint struct {
	url    *url.URL
	origin string
	weight int
	pulse  pulse
}

// An endpointSet has one bit for each endpoint.
type endpointSet = uint64

type failoverStage struct {
	endpoints   []*endpoint
	all, secure endpointSet
	breaker     *breakerStage
	next        stage
}

// candidates returns the endpoint that req is addressed to and those that may serve it.
func (s *failoverStage) candidates(c *call, req *http.Request) (addressed int, allowed endpointSet) {
	if s == nil || c.function != nil {
		return -1, 0
	}
	var buf [keyBuffer]byte
	target := origin.Append(buf[:0], req.URL)
	for i, e := range s.endpoints {
		if e.origin == string(target) {
			if s.secure&(1<<i) != 0 {
				return i, s.secure
			}
			return i, s.all
		}
	}
	return -1, 0
}

func (s *failoverStage) send(c *call, req *http.Request) (*http.Response, error) {
	addressed, remaining := s.candidates(c, req)
	if remaining == 0 {
		return s.next.send(c, req)
	}
	// A key function's key has a breaker for each endpoint, but is isolated as one.
	if c.stack.config.Key != nil && s.breaker.state(c) == StateIsolated {
		if refusal := s.breaker.refusal(c); refusal != nil {
			return nil, c.refuse(refusal)
		}
	}
	preferred := -1
	if req.Response != nil {
		preferred = addressed // a redirect names the endpoint that it wants, such as a leader
	}
	var soonest *RefusedError
	var suspects endpointSet // passed over, and the last resort
	for remaining|suspects != 0 {
		i, first := s.choose(&c.itinerary, preferred, cmp.Or(remaining, suspects))
		lastResort := remaining == 0
		remaining, suspects = remaining&^(1<<i), suspects&^(1<<i)
		e := s.endpoints[i]
		if refusal := s.refusal(c, e); refusal != nil {
			soonest = sooner(soonest, refusal)
			continue
		}
		if !e.pulse.admit(c.now) && !lastResort {
			suspects |= 1 << i
			continue
		}
		resp, err := s.sendTo(c, req, e, i != addressed, !first)
		// Nothing was sent if it was refused, so even a POST can move on.
		if c.sent || !c.reason.refusal() || remaining|suspects == 0 || c.body == nil && hasBody(req) {
			return resp, err
		}
		if refusal, ok := errors.AsType[*RefusedError](err); ok {
			soonest = sooner(soonest, refusal)
		}
	}
	return nil, c.refuse(soonest)
}

// sooner returns the refusal that ends first. One that cannot tell ends last.
func sooner(a, b *RefusedError) *RefusedError {
	if a == nil || a.RetryAfter == 0 || b.RetryAfter > 0 && b.RetryAfter < a.RetryAfter {
		return b
	}
	return a
}

// An itinerary is where a call has been. Its hedges share it.
type itinerary struct {
	mu      sync.Mutex
	visited endpointSet // ever
	round   endpointSet // since it last ran out of new ones
	last    endpointSet
}

func (it *itinerary) everVisited() endpointSet {
	it.mu.Lock()
	defer it.mu.Unlock()
	return it.visited
}

// choose takes the endpoints in rounds, and never the same twice running if it can help it.
func (s *failoverStage) choose(it *itinerary, preferred int, from endpointSet) (i int, first bool) {
	it.mu.Lock()
	defer it.mu.Unlock()
	among := from &^ it.round
	if among == 0 {
		it.round &^= from
		among = cmp.Or(from&^it.last, from)
	}
	if i = preferred; i < 0 || among&(1<<i) == 0 {
		i = s.pick(among)
	}
	first = it.visited == 0
	it.visited, it.round, it.last = it.visited|1<<i, it.round|1<<i, 1<<i
	return i, first
}

func (s *failoverStage) pick(among endpointSet) int {
	chosen, total := -1, 0
	for i, e := range s.endpoints {
		if among&(1<<i) == 0 {
			continue
		}
		if total += e.weight; chosen < 0 || e.weight > 0 && rand.N(total) < e.weight {
			chosen = i
		}
	}
	return chosen
}

// refusal returns the reason why an endpoint's breaker would refuse the call, or nil.
func (s *failoverStage) refusal(c *call, e *endpoint) *RefusedError {
	defer s.leave(c, s.enter(c, e))
	refusal := s.breaker.refusal(c)
	if refusal != nil {
		refusal.Key = c.host.Key
	}
	return refusal
}

func (s *failoverStage) sendTo(c *call, req *http.Request, e *endpoint, rewrite, diverted bool) (*http.Response, error) {
	addressedHost := s.enter(c, e)
	defer s.leave(c, addressedHost)
	if diverted {
		c.emit(Event{Kind: EventFailover})
	}
	if rewrite {
		req = new(*req)
		req.URL, req.Host = new(*req.URL), ""
		req.URL.Scheme, req.URL.Host = e.url.Scheme, e.url.Host
	}
	resp, err := s.next.send(c, req)
	if resp != nil && c.verdict != classify.Transient {
		e.pulse.answered(&c.host.Value.latency)
	}
	if c.verdict == classify.Healthy && c.host != addressedHost {
		// The layers above plan with the addressed host's latency.
		addressedHost.Value.latency.packed.Store(c.host.Value.latency.packed.Load())
	}
	return resp, err
}

// enter points the call at an endpoint's state, and returns the state that it had.
func (s *failoverStage) enter(c *call, e *endpoint) *host {
	var buf [keyBuffer]byte
	key := buf[:0]
	if c.stack.config.Key != nil {
		key = append(append(key, c.host.Key...), " at "...)
	}
	previous := c.host
	c.host = c.acquire(c.stack.hosts, append(key, e.origin...))
	if c.host == previous {
		previous.Release() // one call is one user
	}
	return previous
}

func (s *failoverStage) leave(c *call, previous *host) {
	if c.host != previous {
		c.host.Release()
	}
	c.host = previous
}

// prospects tells Retry whether a breaker is closed to its next attempt, and
// whether that attempt would go to an endpoint that the call has yet to try.
func (s *failoverStage) prospects(c *call, req *http.Request, breaker *breakerStage) (usable, untried bool) {
	_, allowed := s.candidates(c, req)
	if allowed == 0 || s.breaker != breaker {
		return breaker.state(c) == StateClosed, false
	}
	for i, e := range s.endpoints {
		if allowed&(1<<i) == 0 {
			continue
		}
		previous := s.enter(c, e)
		if breaker.state(c) == StateClosed {
			usable, untried = true, untried || c.itinerary.everVisited()&(1<<i) == 0
		}
		s.leave(c, previous)
	}
	return usable, untried
}
