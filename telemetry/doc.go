// Package telemetry shows what a transport does: as OpenTelemetry metrics, as
// events on the caller's span, and in the log. Each of the three is an option:
//
//	transport, err := steady.NewStandardTransport(
//		steady.WithName("inventory"),
//		telemetry.Metrics(meterProvider),
//		telemetry.Spans(),
//		telemetry.Log(slog.Default()),
//	)
//
// Close the transport when you are done with it, to unregister its metrics.
//
// # With otelhttp
//
// This package starts no span and does not record http.client.request.duration.
// Those are otelhttp's, which belongs beneath the transport, so that each attempt
// is a span of its own. [ResendCount] numbers them:
//
//	steady.WithBase(otelhttp.NewTransport(telemetry.ResendCount(base)))
//
// # In an outage
//
// Attribute values are capped in number and the log is throttled, whatever hosts
// are called and however they answer. No path, query, header, body or error text
// is recorded. docs/metrics.md lists every instrument, span event and log line.
package telemetry
