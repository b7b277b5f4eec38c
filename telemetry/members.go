package telemetry

import (
	"reflect"
	"slices"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/steady-http/steady"
)

// members are the open transports that have metrics. Of two values for one gauge
// series OpenTelemetry keeps the last, so a closed breaker could hide the open
// one of a namesake. Namesakes therefore find each other here, and the oldest
// speaks for all.
var members = roster{byName: map[string][]*member{}}

// initialGlobal forwards to the global provider once that is set.
var initialGlobal = otel.GetMeterProvider()

type roster struct {
	mu     sync.Mutex
	byName map[string][]*member // oldest first
}

type member struct {
	transport *steady.Transport
	name      string
	provider  metric.MeterProvider
}

func (m *member) destination() metric.MeterProvider {
	if identical(m.provider, initialGlobal) {
		return otel.GetMeterProvider()
	}
	return m.provider
}

func (m *member) reportsWith(other *member) bool {
	return m == other || identical(m.destination(), other.destination())
}

// identical is == without the panic for a provider that holds a slice, map or function.
func identical(a, b metric.MeterProvider) bool {
	return reflect.ValueOf(a).Comparable() && a == b
}

// join adds m, unless its transport already reports to its provider.
func (r *roster) join(m *member) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, other := range r.byName[m.name] {
		if other.transport == m.transport && m.reportsWith(other) {
			return false
		}
	}
	r.byName[m.name] = append(r.byName[m.name], m)
	return true
}

func (r *roster) leave(m *member) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byName[m.name] = slices.DeleteFunc(r.byName[m.name], func(other *member) bool { return other == m })
	if len(r.byName[m.name]) == 0 {
		delete(r.byName, m.name)
	}
}

// ledBy returns the transports that m speaks for: none if it has an older namesake.
func (r *roster) ledBy(m *member) []*steady.Transport {
	r.mu.Lock()
	defer r.mu.Unlock()
	var transports []*steady.Transport
	for _, other := range r.byName[m.name] {
		if !m.reportsWith(other) {
			continue
		}
		if transports == nil && other != m {
			return nil
		}
		transports = append(transports, other.transport)
	}
	return transports
}
