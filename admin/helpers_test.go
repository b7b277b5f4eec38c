package admin_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/admin"
	"github.com/steady-http/steady/strategies"
)

const (
	hostA = "https://a.test:443"
	hostB = "https://b.test:443"
	hostC = "https://c.test:443"

	firstBreak = 250 * time.Millisecond
	quiet      = 30 * time.Second
)

type behaviour string

const (
	works behaviour = "works"
	fails behaviour = "fails fast"
	hangs behaviour = "hangs"
)

// A dependency is a transport, and the hosts behind it.
type dependency struct {
	*steady.Transport
	hosts sync.Map // origin to behaviour
}

func newDependency(t testing.TB, name string, options ...steady.Option) *dependency {
	t.Helper()
	d := new(dependency)
	var err error
	d.Transport, err = steady.NewStandardTransport(func(o *steady.Options) {
		o.Name, o.Base, o.AttemptTimeout = name, base{d}, 10*time.Second
		o.Breaker.BreakDuration, o.Breaker.MaxBreakDuration, o.Breaker.ProbeLease = firstBreak, time.Second, 1200*time.Millisecond
		for _, option := range options {
			option(o)
		}
	})
	require.NoError(t, err)
	return d
}

// brittle opens a breaker with one call.
func brittle(o *steady.Options) { o.Retry.MaxRetries, o.Breaker.ConsecutiveFailures = 0, 1 }

func endpoints(urls ...string) steady.Option {
	return func(o *steady.Options) {
		for _, url := range urls {
			o.Endpoints = append(o.Endpoints, strategies.Endpoint{URL: url})
		}
	}
}

type base struct{ *dependency }

func (b base) RoundTrip(req *http.Request) (*http.Response, error) {
	status := http.StatusOK
	switch how, _ := b.hosts.Load(req.URL.Scheme + "://" + req.URL.Host); how {
	case fails:
		status = http.StatusServiceUnavailable
	case hangs:
		<-req.Context().Done()
		return nil, req.Context().Err()
	}
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: http.NoBody}, nil
}

func (d *dependency) set(how behaviour, hosts ...string) {
	for _, host := range hosts {
		d.hosts.Store(host, how)
	}
}

func (d *dependency) call(ctx context.Context, url string) {
	if resp, err := d.RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, url, nil)); err == nil {
		resp.Body.Close()
	}
}

// trip opens the breakers of a brittle dependency.
func (d *dependency) trip(hosts ...string) {
	d.set(fails, hosts...)
	for _, host := range hosts {
		d.call(context.Background(), host)
	}
}

func numberedHost(i int) string { return fmt.Sprintf("https://host-%04d.test:443", i) }

func (d *dependency) callHosts(n int) {
	for i := range n {
		d.call(context.Background(), numberedHost(i))
	}
}

// changing is a source whose list a test replaces, as a reload does.
type changing struct{ list []*steady.Transport }

func (c *changing) Transports() []*steady.Transport { return c.list }

func sourceOf(dependencies ...*dependency) *changing {
	source := new(changing)
	for _, d := range dependencies {
		source.list = append(source.list, d.Transport)
	}
	return source
}

func newHealth(t testing.TB, source admin.Source, critical ...string) *admin.Health {
	t.Helper()
	health, err := admin.NewHealth(source, critical...)
	require.NoError(t, err)
	return health
}

func newHandler(t testing.TB, source admin.Source, options admin.Options) http.Handler {
	t.Helper()
	handler, err := admin.NewHandler(source, options)
	require.NoError(t, err)
	return handler
}

var anyone = admin.Options{Authorize: func(*http.Request) bool { return true }}

// ask serves a request such as "GET /", with headers as name, value, name, value.
func ask(h http.Handler, request string, headers ...string) *httptest.ResponseRecorder {
	method, target, _ := strings.Cut(request, " ")
	target, body, _ := strings.Cut(target, " ")
	req := httptest.NewRequest(method, target, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, req)
	return w
}

type answer struct {
	Error, Status string
	Clients       []struct {
		Name, Status, Reason string
		States               map[string]int
		Hosts                []struct{ Key, State string }
	}
}

func decode(t *testing.T, w *httptest.ResponseRecorder) (a answer) {
	t.Helper()
	require.Equal(t, "application/json", w.Header().Get("Content-Type"))
	require.NoError(t, json.Unmarshal(w.Body.Bytes(), &a))
	return a
}

func (d *dependency) states() map[string]strategies.State {
	states := map[string]strategies.State{}
	for _, b := range d.Breakers().List() {
		states[b.Key] = b.State
	}
	return states
}
