package integration_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

var echoMessages = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // the client checks the closing handshake
	for {
		kind, message, err := conn.Read(r.Context())
		if err != nil || conn.Write(r.Context(), kind, message) != nil {
			return
		}
	}
})

func assertEchoes(t *testing.T, conn *websocket.Conn) {
	t.Helper()
	ctx, message := testContext(t), noise(1, 20_000)
	require.NoError(t, conn.Write(ctx, websocket.MessageBinary, message))
	_, echoed, err := conn.Read(ctx)
	require.NoError(t, err)
	assert.Equal(t, digest(message), digest(echoed))
	assert.NoError(t, conn.Close(websocket.StatusNormalClosure, ""))
}

func TestWebSocketOutlivesItsRetriedHandshake(t *testing.T) {
	t.Parallel()
	for name, wrap := range map[string]func(http.RoundTripper) http.RoundTripper{
		"net/http": func(base http.RoundTripper) http.RoundTripper { return base },
		"otelhttp": func(base http.RoundTripper) http.RoundTripper { return otelhttp.NewTransport(base) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := serve(t, httptestutil.Config{TLS: true}, unavailable(), echoMessages)
			p := newProbe(t, steady.WithBase(wrap(baseOf(server))), bodyLayers, ampleTimeouts)

			ctx, cancel := context.WithCancel(testContext(t))
			conn, _, err := websocket.Dial(ctx, server.URL, &websocket.DialOptions{HTTPClient: p.client})
			cancel()
			require.NoError(t, err)
			assert.Equal(t, 2, p.attempts())
			inFlight, _ := p.InFlight()
			assert.Zero(t, inFlight, "an open socket holds no permit")

			outlastTimeouts()
			assertEchoes(t, conn)
		})
	}
}

func TestWebSocketHandshakeIsNotHedged(t *testing.T) {
	t.Parallel()
	server := serve(t, http1, httptestutil.Delay(brief, echoMessages))
	p := newProbe(t, func(o *steady.Options) { o.Hedge.MaxHedges, o.Hedge.Delay = 2, time.Millisecond })

	conn, _, err := websocket.Dial(testContext(t), server.URL, &websocket.DialOptions{HTTPClient: p.client})
	require.NoError(t, err)
	assertEchoes(t, conn)
	assert.Len(t, server.Requests(), 1)
}

func TestWebSocketKeepsOurErrors(t *testing.T) {
	t.Parallel()
	server := serve(t, http1, httptestutil.Hang())
	p := newProbe(t, openingAfter(1), func(o *steady.Options) { o.AttemptTimeout = brief })

	for _, want := range []error{steady.ErrAttemptTimeout, steady.ErrCircuitOpen} {
		_, _, err := websocket.Dial(testContext(t), server.URL, &websocket.DialOptions{HTTPClient: p.client})
		assert.ErrorIs(t, err, want)
	}
}
