package steady

import (
	"errors"
	"net/http"
	"slices"
	"sync"

	"github.com/steady-http/steady/strategies"
)

// A Transport is an [http.RoundTripper] that guards calls with a stack of layers.
// It is safe for concurrent use, and should be reused: it remembers each host's health.
type Transport struct {
	stack   *strategies.Stack
	layers  func(*Options) []Layer
	options Options
	close   func() error
}

// Compose returns a transport made of other layers than the standard ones, or in
// another order. The function picks them, outermost first, from the options and
// from layers of your own. Settings of layers that it leaves out have no effect.
func Compose(layers func(*Options) []Layer, options ...Option) (*Transport, error) {
	if layers == nil {
		return nil, errors.New("steady: Compose needs a function that returns the layers")
	}
	t := &Transport{layers: layers, options: DefaultOptions()}
	applyErr := t.options.apply(options)
	var ownBase *http.Transport
	if t.options.Base == nil {
		ownBase = baseFor(t.options.Concurrency)
		t.options.Base = ownBase
	}
	if err := t.build(strategies.NewStack, applyErr); err != nil {
		return nil, err
	}

	var stops []func() error
	t.close = sync.OnceValue(func() error {
		if ownBase != nil {
			ownBase.CloseIdleConnections()
		}
		var errs []error
		for _, stop := range slices.Backward(stops) {
			errs = append(errs, stop())
		}
		return errors.Join(errs...)
	})
	for _, start := range t.options.Plugins {
		stop, err := start(t)
		if err != nil {
			return nil, errors.Join(err, t.Close())
		}
		if stop != nil {
			stops = append(stops, stop)
		}
	}
	return t, nil
}

// Derive returns a transport with the options applied over this one's. The two
// share breakers, budgets, permits and, unless Base is changed, connections, so
// settings can change while calls are in flight. Name, Breakers, Observers and
// Plugins stay as they are, and closing either closes both.
func (t *Transport) Derive(options ...Option) (*Transport, error) {
	derived := &Transport{layers: t.layers, options: t.Options(), close: t.close}
	o := &derived.options
	applyErr := o.apply(options)
	o.Name, o.Breakers, o.Observers, o.Plugins = t.options.Name, t.options.Breakers, t.options.Observers, t.options.Plugins
	if o.Base == nil {
		o.Base = t.options.Base
	}
	if err := derived.build(t.stack.Derive, applyErr); err != nil {
		return nil, err
	}
	return derived, nil
}

func (t *Transport) build(newStack func(strategies.Config, ...Layer) (*strategies.Stack, error), applyErr error) (err error) {
	layers := t.layers(&t.options)
	t.stack, err = newStack(t.options.config(), layers...)
	return errors.Join(applyErr, err)
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.stack.RoundTrip(req)
}

// Options returns a copy of the settings in force.
func (t *Transport) Options() Options {
	o := t.options
	o.Endpoints, o.Observers, o.Plugins = slices.Clone(o.Endpoints), slices.Clone(o.Observers), slices.Clone(o.Plugins)
	return o
}

// Breakers returns the transport's circuit breakers, to list, isolate, reset or share.
func (t *Transport) Breakers() *Breakers { return t.stack.Breakers() }

// InFlight returns how many calls are in flight, and how many wait in the queue.
func (t *Transport) InFlight() (running, queued int) { return t.stack.InFlight() }

// CloseIdleConnections closes the base's idle connections.
func (t *Transport) CloseIdleConnections() { t.stack.CloseIdleConnections() }

// Close stops the transport's plugins, which unregisters its metrics, and closes
// the idle connections of a default base. Calls go on working.
func (t *Transport) Close() error { return t.close() }
