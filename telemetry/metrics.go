package telemetry

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"

	"github.com/steady-http/steady"
)

const scope = "github.com/steady-http/steady/telemetry"

// Metrics records a transport's calls, attempts, retries, refusals, load and
// breakers, until the transport is closed. A nil provider means the global one.
//
// The option may be given to many transports. Those with the same name and
// provider are reported as one client.
func Metrics(provider metric.MeterProvider) steady.Option {
	return func(o *steady.Options) {
		m := &metrics{provider: provider}
		o.Observers = append(o.Observers, m.observe)
		o.Plugins = append(o.Plugins, m.start)
	}
}

// metrics is one application of the option. It is inert until it is started.
type metrics struct {
	provider metric.MeterProvider

	once     sync.Once
	recorder *recorder
	err      error
	// running is a count, since Options can be copied to a second transport.
	running atomic.Int32
}

func (m *metrics) observe(ctx context.Context, event steady.Event) {
	if m.running.Load() > 0 {
		m.recorder.record(ctx, &event)
	}
}

func (m *metrics) start(transport *steady.Transport) (stop func() error, err error) {
	provider := m.provider
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	self := &member{transport: transport, name: text(transport.Options().Name), provider: provider}
	if !members.join(self) {
		return nil, nil // the option was given twice, and must not count twice
	}

	meter := provider.Meter(scope)
	m.once.Do(func() { m.recorder, m.err = newRecorder(meter) })
	var registration metric.Registration
	if err = m.err; err == nil {
		registration, err = registerGauges(meter, self)
	}
	if err != nil {
		members.leave(self)
		return nil, fmt.Errorf("telemetry: registering metrics: %w", err)
	}

	m.running.Add(1)
	return func() error {
		m.running.Add(-1)
		defer members.leave(self)
		return registration.Unregister()
	}, nil
}
