package integration_test

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

// A toxicProxy harms what flows from the server to the client.
type toxicProxy struct {
	*toxiproxy.Proxy
	t   *testing.T
	url string
}

type toxicAttributes map[string]int

func startToxiproxy(t *testing.T, upstream string) *toxicProxy {
	api := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	proxy := toxiproxy.NewProxy(api, t.Name(), "127.0.0.1:0", upstream)
	require.NoError(t, proxy.Start())
	t.Cleanup(proxy.Stop)
	return &toxicProxy{Proxy: proxy, t: t}
}

func (p *toxicProxy) add(kind string, attributes toxicAttributes) {
	spec, err := json.Marshal(map[string]any{"type": kind, "attributes": attributes})
	require.NoError(p.t, err)
	_, err = p.Toxics.AddToxicJson(bytes.NewReader(spec))
	require.NoError(p.t, err)
}

// healedByRetry removes the toxics when the first retry is decided on.
func (p *toxicProxy) healedByRetry(o *steady.Options) {
	heal := sync.OnceFunc(func() { p.Toxics.ResetToxics(context.Background()) })
	o.Observers = append(o.Observers, func(_ context.Context, e steady.Event) {
		if e.Kind == strategies.EventRetry {
			heal()
		}
	})
}

// behindToxiproxy starts a server that gives body to every request, and a probe's way to it.
func behindToxiproxy(t *testing.T, config httptestutil.Config, body []byte) (*httptestutil.Server, *toxicProxy, *http.Transport) {
	server := serve(t, config, httptestutil.Respond(http.StatusOK, string(body)))
	u, err := url.Parse(server.URL)
	require.NoError(t, err)
	proxy := startToxiproxy(t, u.Host)
	proxy.url = u.Scheme + "://" + proxy.Listen
	base := baseOf(server)
	base.DialContext = steady.DefaultBase().DialContext
	return server, proxy, base
}

func TestToxiproxyLatency(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		_, proxy, base := behindToxiproxy(t, config, []byte("hello"))
		proxy.add("latency", toxicAttributes{"latency": int(3 * brief.Milliseconds())})

		hasty := newProbe(t, steady.WithBase(base), func(o *steady.Options) { o.AttemptTimeout, o.Retry.MaxRetries = brief/3, 1 })
		_, err := fetch(hasty.client, get(t, proxy.url))
		assert.ErrorIs(t, err, steady.ErrAttemptTimeout)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, 2, hasty.failures())

		patient, start := newProbe(t, steady.WithBase(base)), time.Now()
		assert.Equal(t, "hello", string(mustFetch(t, patient.client, get(t, proxy.url)).body))
		assert.GreaterOrEqual(t, time.Since(start), 3*brief)
		assert.Equal(t, 1, patient.attempts())
	})
}

func TestToxiproxyResetIsRetriedForAReadOnly(t *testing.T) {
	t.Parallel()
	server, proxy, base := behindToxiproxy(t, http1, []byte("hello"))
	proxy.add("reset_peer", nil)
	p := newProbe(t, steady.WithBase(base), proxy.healedByRetry, func(o *steady.Options) { o.Retry.Writes = steady.WritesUnsent })

	var report steady.Report
	post := request(t, http.MethodPost, proxy.url, strings.NewReader("order"))
	_, err := fetch(p.client, post.WithContext(steady.PerRequest(post.Context(), steady.RequestOptions{Report: &report})))
	require.Error(t, err)
	assert.True(t, report.MayHaveArrived)
	assert.Equal(t, strategies.ReasonUnsafe, report.Stopped)
	assert.Len(t, server.Requests(), 1)

	assert.Equal(t, "hello", string(mustFetch(t, p.client, get(t, proxy.url)).body))
	assert.Len(t, server.Requests(), 1+2)
}

func TestToxiproxyResetInTheHandshakeProvesAWriteUnsent(t *testing.T) {
	t.Parallel()
	server, proxy, base := behindToxiproxy(t, http2, []byte("hello"))
	proxy.add("reset_peer", nil)
	p := newProbe(t, steady.WithBase(base), proxy.healedByRetry, func(o *steady.Options) { o.Retry.Writes = steady.WritesUnsent })

	got := mustFetch(t, p.client, request(t, http.MethodPost, proxy.url, strings.NewReader("order")))
	assert.Equal(t, "hello", string(got.body))
	assert.Equal(t, 2, p.attempts())
	require.Len(t, server.Requests(), 1)
	assert.Equal(t, "order", string(server.Requests()[0].Body))
}

func TestToxiproxySlicedBodyOutlivesTheTimeouts(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		content := noise(1, 256<<10)
		_, proxy, base := behindToxiproxy(t, config, content)
		proxy.add("slicer", toxicAttributes{"average_size": 1024, "size_variation": 512, "delay": 12_000})
		p, start := newProbe(t, steady.WithBase(base), ampleTimeouts), time.Now()

		assert.Equal(t, digest(content), digest(mustFetch(t, p.client, get(t, proxy.url)).body))
		assert.Greater(t, time.Since(start), ample)
		assert.Equal(t, 1, p.attempts())
	})
}

func TestToxiproxyCutBodyIsRetriedWhenBuffered(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		content := noise(1, 256<<10)
		_, proxy, base := behindToxiproxy(t, config, content)
		proxy.add("limit_data", toxicAttributes{"bytes": 100_000})
		p := newProbe(t, steady.WithBase(base), proxy.healedByRetry, func(o *steady.Options) { o.Buffer.MaxBytes = 1 << 20 })

		assert.Equal(t, digest(content), digest(mustFetch(t, p.client, get(t, proxy.url)).body))
		assert.Equal(t, 2, p.attempts())
		assert.Equal(t, 1, p.failures())
	})
}

func TestToxiproxyBlackHole(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		_, proxy, base := behindToxiproxy(t, config, []byte("hello"))
		mustFetch(t, &http.Client{Transport: base}, get(t, proxy.url)) // the hole swallows a live connection
		proxy.add("timeout", toxicAttributes{"timeout": 0})

		bounded, start := newProbe(t, steady.WithBase(base), func(o *steady.Options) { o.TotalTimeout = brief }), time.Now()
		_, err := fetch(bounded.client, get(t, proxy.url))
		assert.ErrorIs(t, err, steady.ErrTotalTimeout)
		assert.GreaterOrEqual(t, time.Since(start), brief)

		guarded := newProbe(t, steady.WithBase(base), openingAfter(2), func(o *steady.Options) { o.AttemptTimeout = brief })
		_, err = fetch(guarded.client, get(t, proxy.url))
		assert.ErrorIs(t, err, steady.ErrAttemptTimeout)
		_, err = fetch(guarded.client, get(t, proxy.url))
		assert.ErrorIs(t, err, steady.ErrCircuitOpen)
		assert.Equal(t, 2, guarded.attempts())

		healed := newProbe(t, steady.WithBase(base), proxy.healedByRetry, func(o *steady.Options) { o.AttemptTimeout = ample })
		assert.Equal(t, "hello", string(mustFetch(t, healed.client, get(t, proxy.url)).body))
		assert.GreaterOrEqual(t, healed.attempts(), 2)
	})
}
