package admin

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"
)

// A Status is how well calls get through.
type Status string

// The statuses, from best to worst.
const (
	Healthy   Status = "healthy"   // 200
	Degraded  Status = "degraded"  // 200
	Unhealthy Status = "unhealthy" // 503
)

func worse(a, b Status) Status {
	if a == Healthy || b == Unhealthy {
		return b
	}
	return a
}

// maxHealthHosts keeps the answer small for a check that comes every second.
const maxHealthHosts = 20

// Health is a health check over critical clients. It is as bad as the worst of
// them, and a client is as bad as its worst host:
//
//   - Healthy: the breaker is closed.
//   - Degraded: the first probe of an outage is under way, or no call has come for
//     QuietPeriod since the break ran out.
//   - Unhealthy: the breaker is isolated, open, or probing again.
//
// A client's [steady.Options.Endpoints] count as one host, which is degraded while
// some are down and unhealthy when all are. A critical client that its source
// no longer lists is unhealthy.
//
// Create one with [NewHealth]. It is safe for concurrent use.
type Health struct {
	// QuietPeriod is how long a breaker whose break has run out must go without a
	// call to count as degraded. An instance out of rotation gets no calls, so this
	// is what brings it back. Keep it above the longest gap between calls in normal
	// traffic, or health will flap. The default is 30 s; zero does not wait. Set it
	// before the first check.
	QuietPeriod time.Duration

	source   Source
	critical []string

	mu      sync.Mutex
	outages map[string]outages // by client, as of the last check
}

// NewHealth returns a health check over the named clients, or over all if none is
// named. A name that the source does not list is an error.
func NewHealth(source Source, critical ...string) (*Health, error) {
	if err := checkSource(source); err != nil {
		return nil, err
	}
	clients := rosterOf(source)
	listed := clients.byName()
	for _, name := range critical {
		if _, ok := listed[name]; !ok {
			return nil, fmt.Errorf("admin: %w", clients.unknown(name))
		}
	}
	return &Health{QuietPeriod: 30 * time.Second, source: source, critical: slices.Compact(slices.Sorted(slices.Values(critical)))}, nil
}

// Check returns the status now, for checks that are not made over HTTP.
func (h *Health) Check() Status { return h.report().Status }

// ServeHTTP answers 503 if the status is [Unhealthy] and 200 if not, with each
// critical client's status and its worst 20 hosts in JSON.
func (h *Health) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	// Any method will do: some load balancers check with OPTIONS.
	report, code := h.report(), http.StatusOK
	if report.Status == Unhealthy {
		code = http.StatusServiceUnavailable
	}
	writeJSON(w, code, report)
}

type healthReport struct {
	Status  Status         `json:"status"`
	Clients []clientHealth `json:"clients"`
}

type clientHealth struct {
	finding
	clientView
}

func (h *Health) report() healthReport {
	h.mu.Lock()
	defer h.mu.Unlock()
	clients, names := rosterOf(h.source), h.critical
	if len(names) == 0 {
		names = clients.names()
	}
	report := healthReport{Status: Healthy, Clients: make([]clientHealth, len(names))}
	listed, current := clients.byName(), make(map[string]outages, len(names))
	for i, name := range names {
		health := clientHealth{finding{Unhealthy, "the client no longer exists"}, clientView{Name: name, Hosts: []hostView{}}}
		if c, ok := listed[name]; ok {
			view, breakers := c.view(filter{})
			view.Hosts = worstFirst(breakers, 0, maxHealthHosts)
			now := time.Now()
			current[name] = h.outages[name].update(breakers, now)
			j := judge{outages: current[name], allIsolated: view.AllIsolated, quietBefore: now.Add(-h.QuietPeriod)}
			health = clientHealth{j.client(c.Options(), breakers), view}
		}
		report.Status, report.Clients[i] = worse(report.Status, health.Status), health
	}
	h.outages = current
	return report
}
