package steady

import (
	"cmp"
	"net/http"
	"time"

	"github.com/hashicorp/go-cleanhttp"

	"github.com/steady-http/steady/strategies"
)

// DefaultBase returns a new copy of the base that is used when none is given.
// Start from it to set a TLS configuration or a proxy, or to wrap it.
//
// It is go-cleanhttp's pooled transport with two changes. Its idle pool has room
// for all the calls that the limiter admits, so that bursts do not redial. And
// it pings a silent HTTP/2 connection, which no timeout would otherwise replace.
func DefaultBase() *http.Transport { return baseFor(DefaultOptions().Concurrency) }

func baseFor(limits strategies.Concurrency) *http.Transport {
	defaults := DefaultOptions().Concurrency
	base := cleanhttp.DefaultPooledTransport()
	base.MaxIdleConns = max(limits.Limit, defaults.Limit)
	base.MaxIdleConnsPerHost = max(cmp.Or(limits.PerHost, limits.Limit), defaults.PerHost)
	// A dead connection is dropped after 18 s, in time for a call's third attempt.
	base.HTTP2 = &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 8 * time.Second}
	return base
}
