package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

func TestStory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := httptestutil.NewServer(httptestutil.Config{InMemory: true})
		defer server.Close()
		var out strings.Builder
		start := time.Now()
		require.NoError(t, run(&out, server, steady.WithBase(server.Transport()), func(o *steady.Options) { o.Retry.Jitter = 0 }))

		assert.Less(t, time.Since(start), 5*time.Second)
		assert.Equal(t, `
1. The server fails twice. Retries recover.
   GET /items
     got 503, retrying in 100ms
     got 502, retrying in 200ms
     => 200 OK (requests sent: 3)

2. The server says Retry-After: 1. The retry waits that long.
   GET /items
     got 429, retrying in 1s
     => 200 OK (requests sent: 2)

3. A POST fails. It may have had its effect, so it is not repeated.
   POST /orders
     got 503, not retrying: unsafe
     => 503 Service Unavailable (requests sent: 1)

4. The server stays down. The breaker opens, and calls fail at once.
   GET /items
     got 503, retrying in 100ms
     breaker: closed -> open
     got 503, not retrying: circuit_open
     => 503 Service Unavailable (requests sent: 2)
   GET /items
     => refused: circuit_open (requests sent: 0)
   gauge steady.breaker.state: closed=0 open=1 half_open=0 isolated=0

5. The server is back. After the break, one probe closes the breaker.
   GET /items
     breaker: open -> half_open
     breaker: half_open -> closed
     => 200 OK (requests sent: 1)
   gauge steady.breaker.state: closed=1 open=0 half_open=0 isolated=0
`, out.String())
	})
}
