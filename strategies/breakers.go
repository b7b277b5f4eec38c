package strategies

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/steady-http/steady/internal/clock"
	"github.com/steady-http/steady/internal/origin"
	"github.com/steady-http/steady/internal/table"
)

// Breakers lists and controls the circuit breakers of a transport, one for each
// key. Several transports can share them. It is safe for concurrent use.
type Breakers struct {
	table *table.Table[hostState]
	// config is that of the transport that made them, as last derived.
	config atomic.Pointer[Config]

	// disturbed is set for good once a breaker has left the closed state. Until
	// then nobody needs to look at one.
	disturbed   atomic.Bool
	allIsolated atomic.Bool
	control     sync.Mutex // orders manual changes
}

// BreakerStatus is one breaker at one moment.
type BreakerStatus struct {
	Key   string
	State State
	// Since is when it closed, was isolated, or first opened in this outage. It is
	// zero if it has always been closed.
	Since time.Time
	// NextProbe is when the break ends, or ended if no call has come since. It is
	// zero unless the breaker is open.
	NextProbe time.Time
	Probes    int // let through in this outage, without those that decided nothing

	Attempts, Failures int // in the sampling window
	InFlight           int // calls, those that wait included
}

func newBreakers() *Breakers {
	b := new(Breakers)
	b.table = table.New(b.prepare, b.worth)
	return b
}

func (b *Breakers) prepare(h *hostState) {
	if b.allIsolated.Load() {
		h.circuit.force(StateIsolated, false, clock.Now())
	}
}

func (b *Breakers) worth(h *hostState) table.Worth {
	c := &h.circuit
	c.mu.Lock()
	defer c.mu.Unlock()
	switch p := c.phase.Load(); {
	case p != nil && p.manual:
		return table.Pinned
	case p != nil && p.state == StateIsolated:
		return table.Low // it would come back isolated, as all are
	case !p.closed() || c.streak > 0, h.budget.drawnOn(), h.throttle.Load() != nil && h.throttle.Load().paused():
		return table.High
	}
	return table.Low
}

// List returns the breakers of all tracked keys, sorted by key.
func (b *Breakers) List() []BreakerStatus {
	hosts, now, wall := b.table.All(), clock.Now(), time.Now()
	slices.SortFunc(hosts, func(x, y *host) int { return cmp.Compare(x.Key, y.Key) })
	list := make([]BreakerStatus, len(hosts))
	for i, h := range hosts {
		c := &h.Value.circuit
		status := BreakerStatus{Key: h.Key, State: StateClosed, InFlight: h.Users()}
		c.mu.Lock()
		status.Attempts, status.Failures = c.window.totals(now)
		if p := c.phase.Load(); p != nil {
			status.State, status.Since, status.Probes = p.state, wall.Add(p.since.Sub(now)), p.probes
			if p.state == StateOpen {
				status.NextProbe = wall.Add(p.nextProbe.Sub(now))
			}
		}
		c.mu.Unlock()
		list[i] = status
	}
	return list
}

// Isolate refuses all calls with the given key until it is reset. The key need
// not have been seen yet. Without a key function, a URL stands for its origin,
// so "https://api.example.com" will do. It fails for a bare host name, and if MaxKeys
// are all in use.
func (b *Breakers) Isolate(key string) error { return b.force(key, StateIsolated) }

// Reset closes the breaker with the given key and clears its counts. After
// [Breakers.IsolateAll] it makes an exception of that key.
func (b *Breakers) Reset(key string) error { return b.force(key, StateClosed) }

// IsolateAll isolates every key, also those not yet seen.
func (b *Breakers) IsolateAll() { b.forceAll(StateIsolated) }

// ResetAll closes every breaker and ends [Breakers.IsolateAll].
func (b *Breakers) ResetAll() { b.forceAll(StateClosed) }

// AllIsolated reports whether [Breakers.IsolateAll] is in force.
func (b *Breakers) AllIsolated() bool { return b.allIsolated.Load() }

func (b *Breakers) force(key string, state State) error {
	config := b.config.Load()
	key, err := b.resolve(key, config)
	if err != nil {
		return err
	}

	b.control.Lock()
	b.disturbed.Store(true)
	h, kept := b.table.Acquire(shorten([]byte(key)), config.MaxKeys, clock.Now())
	exception := state == StateIsolated || b.allIsolated.Load()
	change := h.Value.circuit.force(state, exception, clock.Now())
	h.Release()
	b.control.Unlock()

	if !kept && exception {
		return errors.New("steady: no room for another breaker: all of MaxKeys are busy or isolated")
	}
	b.announce(h.Key, change)
	return nil
}

// resolve returns the key that somebody means by what they typed.
func (b *Breakers) resolve(typed string, config *Config) (string, error) {
	if typed == "" {
		return "", errors.New("steady: a breaker's key must not be empty")
	}
	if config.Key != nil {
		return typed, nil
	}
	if u, err := url.Parse(typed); err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https") {
		return origin.Of(u), nil
	}
	// A bare host name would be accepted and stop no call. It is a key only if Do has used it.
	u, err := url.Parse("//" + typed)
	if err == nil && u.Host == typed && strings.ContainsAny(typed, ".:") &&
		!slices.ContainsFunc(b.table.All(), func(h *host) bool { return h.Key == typed }) {
		return "", fmt.Errorf("steady: no breaker has the key %q; for a host, put https:// or http:// in front", typed)
	}
	return typed, nil
}

func (b *Breakers) forceAll(state State) {
	b.control.Lock()
	b.disturbed.Store(true)
	b.allIsolated.Store(state == StateIsolated)
	hosts := b.table.All()
	changes := make([]transition, len(hosts))
	for i, h := range hosts {
		changes[i] = h.Value.circuit.force(state, false, clock.Now())
	}
	b.control.Unlock()

	for i, h := range hosts {
		b.announce(h.Key, changes[i])
	}
}

func (b *Breakers) announce(key string, change transition) {
	if config := b.config.Load(); change.from != change.to {
		notify(context.Background(), config.Observers, Event{Kind: EventTransition, Client: config.Name, Key: key, From: change.from, To: change.to})
	}
}
