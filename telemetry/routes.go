package telemetry

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/strategies"
)

// The caps of one transport. They leave room for several clients within the
// SDK's default of 2,000 series for each instrument.
const (
	maxKeys       = 50
	maxOperations = 50
	maxRoutes     = 200 // combinations of key, method and operation
)

const defaultMethods = "CONNECT,DELETE,GET,HEAD,OPTIONS,PATCH,POST,PUT,QUERY,TRACE"

// A route says whose call it was and where it went.
type route struct{ client, key, method, operation string }

// A series is a set of attributes, in the forms that instruments take without allocating.
type series struct {
	record []metric.RecordOption
	add    []metric.AddOption
}

func newSeries(r route, d detail) *series {
	attributes := []attribute.KeyValue{attrClient.String(text(r.client))}
	add := func(key attribute.Key, value string) {
		if value != "" {
			attributes = append(attributes, key.String(text(value)))
		}
	}
	add(attrKey, r.key)
	add(attrMethod, r.method)
	add(attrOperation, r.operation)
	for _, extra := range d {
		add(extra.key, extra.value)
	}
	set := metric.WithAttributeSet(attribute.NewSet(attributes...))
	return &series{[]metric.RecordOption{set}, []metric.AddOption{set}}
}

// routeSeries are the series of one route. The two of a plain success need no look-up.
type routeSeries struct {
	route
	success, healthy *series
	others           cache[detail, *series]
}

func newRouteSeries(r route) *routeSeries {
	// Copied, so that a substring does not keep a large buffer alive.
	r.key, r.method, r.operation = strings.Clone(r.key), strings.Clone(r.method), strings.Clone(r.operation)
	return &routeSeries{
		route:   r,
		success: newSeries(r, detailOf(&steady.Event{Kind: strategies.EventDone, Outcome: strategies.OutcomeSuccess})),
		healthy: newSeries(r, detailOf(&steady.Event{Kind: strategies.EventAttempt, Verdict: classify.Healthy})),
	}
}

// routes caps the attribute values of one transport, and caches their sets.
type routes struct {
	first            atomic.Pointer[routeSeries] // many clients have no other, and comparing beats hashing
	known            cache[route, *routeSeries]
	keys, operations cache[string, struct{}]
	methods          []string
}

func newRoutes() *routes {
	methods := cmp.Or(os.Getenv("OTEL_INSTRUMENTATION_HTTP_KNOWN_METHODS"), defaultMethods)
	return &routes{methods: strings.Fields(strings.ReplaceAll(methods, ",", " "))}
}

func (rs *routes) seriesFor(e *steady.Event) *series {
	r := route{client: e.Client, key: e.Key}
	if e.Kind != strategies.EventTransition { // a breaker belongs to no one call
		r.method, r.operation = e.Method, e.Operation
	}
	found := rs.find(r)
	if e.Reason == "" {
		switch {
		case e.Kind == strategies.EventDone && e.Outcome == strategies.OutcomeSuccess:
			return found.success
		case e.Kind == strategies.EventAttempt && e.Verdict == classify.Healthy:
			return found.healthy
		}
	}
	d := detailOf(e)
	s, ok := found.others.get(d)
	if !ok {
		s = newSeries(found.route, d)
		found.others.put(d, s, unlimited)
	}
	return s
}

func (rs *routes) find(r route) *routeSeries {
	if first := rs.first.Load(); first != nil && first.route == r {
		return first
	}
	if found, ok := rs.known.get(r); ok {
		return found
	}
	r.key = admit(&rs.keys, r.key, maxKeys)
	r.operation = admit(&rs.operations, r.operation, maxOperations)
	if r.method != "" && !slices.Contains(rs.methods, r.method) {
		r.method = other
	}
	if found, ok := rs.add(r, maxRoutes); ok {
		return found
	}
	// The key matters most, and is capped already.
	if r.method != "" || r.operation != "" {
		r.method, r.operation = other, other
	}
	found, _ := rs.add(r, unlimited)
	return found
}

func (rs *routes) add(r route, limit int) (*routeSeries, bool) {
	if found, ok := rs.known.get(r); ok || rs.known.len() >= limit {
		return found, ok
	}
	made := newRouteSeries(r)
	if !rs.known.put(made.route, made, limit) {
		return nil, false
	}
	rs.first.CompareAndSwap(nil, made)
	return made, true
}

// admit returns value if it is among the first limit that were seen, and otherwise other.
func admit(seen *cache[string, struct{}], value string, limit int) string {
	if _, ok := seen.get(value); ok || value == "" {
		return value
	}
	if len(value) > maxText || seen.len() >= limit || !seen.put(strings.Clone(value), struct{}{}, limit) {
		return other
	}
	return value
}
