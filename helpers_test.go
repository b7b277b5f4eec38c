package steady_test

import (
	"context"
	"io"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

// onBothProtocols runs a test in virtual time against an in-memory server, over HTTP/1.1 and HTTP/2.
func onBothProtocols(t *testing.T, test func(*testing.T, *httptestutil.Server)) {
	t.Helper()
	for _, config := range []httptestutil.Config{{InMemory: true}, {InMemory: true, HTTP2: true}} {
		t.Run(config.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server := httptestutil.NewServer(config)
				defer server.Close()
				test(t, server)
			})
		})
	}
}

// newClient returns a standard transport over base, and a client that uses it.
func newClient(t *testing.T, base http.RoundTripper, options ...steady.Option) (*http.Client, *steady.Transport) {
	t.Helper()
	transport, err := steady.NewStandardTransport(append([]steady.Option{steady.WithBase(base)}, options...)...)
	require.NoError(t, err)
	return &http.Client{Transport: transport}, transport
}

func newRequest(ctx context.Context, method, url string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		panic(err)
	}
	return req
}

// A reply is a call's outcome, with its body read and closed.
type reply struct {
	resp   *http.Response
	status int
	body   string
	err    error // of the call, or of reading the body
	took   time.Duration
}

func send(client *http.Client, req *http.Request) (r reply) {
	start := time.Now()
	if r.resp, r.err = client.Do(req); r.err == nil {
		var body []byte
		body, r.err = io.ReadAll(r.resp.Body)
		r.resp.Body.Close()
		r.status, r.body = r.resp.StatusCode, string(body)
	}
	r.took = time.Since(start)
	return r
}

func get(ctx context.Context, client *http.Client, url string) reply {
	return send(client, newRequest(ctx, http.MethodGet, url, nil))
}
