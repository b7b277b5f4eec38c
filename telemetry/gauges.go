package telemetry

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/strategies"
)

// states are in order of urgency.
var states = []strategies.State{
	strategies.StateOpen, strategies.StateHalfOpen, strategies.StateIsolated, strategies.StateClosed,
}

// gauges are the instruments that are read at collection, and cost a call nothing.
type gauges struct {
	state                      metric.Int64ObservableGauge
	breakers, inFlight, queued metric.Int64ObservableUpDownCounter
}

func registerGauges(meter metric.Meter, self *member) (metric.Registration, error) {
	state, err := meter.Int64ObservableGauge("steady.breaker.state",
		metric.WithDescription("1 for the state that a circuit breaker is in, and 0 for the others."))
	level := func(name, unit, description string) metric.Int64ObservableUpDownCounter {
		instrument, problem := meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
		err = errors.Join(err, problem)
		return instrument
	}
	g := gauges{
		state:    state,
		breakers: level("steady.breakers", "{breaker}", "Circuit breakers in each state."),
		inFlight: level("steady.calls.in_flight", "{call}", "Calls that hold a concurrency permit."),
		queued:   level("steady.calls.queued", "{call}", "Calls that wait for a concurrency permit."),
	}
	if err != nil {
		return nil, err
	}

	registration, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		if transports := members.ledBy(self); len(transports) > 0 {
			client := attrClient.String(self.name)
			g.observeLoad(o, client, transports)
			g.observeBreakers(o, client, transports)
		}
		return nil
	}, g.state, g.breakers, g.inFlight, g.queued)
	if err != nil && registration != nil {
		err = errors.Join(err, registration.Unregister())
	}
	return registration, err
}

func (g *gauges) observeLoad(o metric.Observer, client attribute.KeyValue, transports []*steady.Transport) {
	var allInFlight, allQueued int64
	for _, transport := range transports {
		inFlight, queued := transport.InFlight()
		allInFlight += int64(inFlight)
		allQueued += int64(queued)
	}
	o.ObserveInt64(g.inFlight, allInFlight, metric.WithAttributes(client))
	o.ObserveInt64(g.queued, allQueued, metric.WithAttributes(client))
}

func (g *gauges) observeBreakers(o metric.Observer, client attribute.KeyValue, transports []*steady.Transport) {
	byKey := mostUrgentStates(transports)
	counts := map[strategies.State]int64{}
	for _, state := range byKey {
		counts[state]++
	}
	for _, state := range states {
		o.ObserveInt64(g.breakers, counts[state], metric.WithAttributes(client, attrState.String(string(state))))
	}

	// Open and half-open rank alike, or the keys shown would change all through an outage.
	rank := map[strategies.State]int{strategies.StateIsolated: 1, strategies.StateClosed: 2}
	keys := slices.SortedFunc(maps.Keys(byKey), func(a, b string) int {
		return cmp.Or(rank[byKey[a]]-rank[byKey[b]], cmp.Compare(a, b))
	})
	for _, key := range keys[:min(len(keys), maxKeys)] {
		for _, state := range states {
			var value int64
			if state == byKey[key] {
				value = 1
			}
			o.ObserveInt64(g.state, value, metric.WithAttributes(client, attrKey.String(key), attrState.String(string(state))))
		}
	}
}

// mostUrgentStates gives each key one state, though several transports have a breaker for it.
func mostUrgentStates(transports []*steady.Transport) map[string]strategies.State {
	byKey := map[string]strategies.State{}
	for _, transport := range transports {
		for _, breaker := range transport.Breakers().List() {
			key := text(breaker.Key)
			if known, ok := byKey[key]; !ok || slices.Index(states, breaker.State) < slices.Index(states, known) {
				byKey[key] = breaker.State
			}
		}
	}
	return byKey
}
