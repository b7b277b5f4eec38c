package integration_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

// These tests hold the counts in docs/who-retries.md.

func TestRetriesMultiplyWithTheSDKs(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		sdk      aws.Retryer
		ours     []steady.Option
		requests int
	}{
		"both":                {sdkRetries(), nil, 3 * 4},
		"ours":                {aws.NopRetryer{}, nil, 4},
		"the SDK's":           {sdkRetries(), []steady.Option{noRetries}, 3},
		"both, and a breaker": {sdkRetries(), []steady.Option{openingAfter(2)}, 2},
	} {
		server := serve(t, http1, slowDown)
		_, err := s3Client(newProbe(t, c.ours...), server, c.sdk).GetObject(testContext(t), getObject())
		require.Error(t, err)
		assert.Len(t, server.Requests(), c.requests, name)
	}
}

func TestRetriesMultiplyWithNginxs(t *testing.T) {
	t.Parallel()
	for directive, requests := range map[string]int{"": 4, "proxy_next_upstream http_503;": 4 * 2} {
		first, second := serve(t, http1, unavailable()), serve(t, http1, unavailable())
		n := startNginx(t, http1, directive+"location / { proxy_pass http://pair; }",
			"upstream pair { server "+strings.TrimPrefix(first.URL, "http://")+" max_fails=0; server "+strings.TrimPrefix(second.URL, "http://")+" max_fails=0; }")

		assert.Equal(t, http.StatusServiceUnavailable, mustFetch(t, newProbe(t).client, get(t, n.url("/"))).StatusCode)
		assert.Equal(t, requests, len(first.Requests())+len(second.Requests()), directive)
	}
}

func TestNginxRepeatsAPutThatWeWouldNot(t *testing.T) {
	t.Parallel()
	for method, requests := range map[string]int{http.MethodPut: 2, http.MethodPost: 1} {
		server := serve(t, http1, httptestutil.Reset())
		peer := "server " + strings.TrimPrefix(server.URL, "http://") + " max_fails=0;"
		n := startNginx(t, http1, "location / { proxy_pass http://pair; }", "upstream pair {"+peer+peer+"}")
		p := newProbe(t)

		assert.Equal(t, http.StatusBadGateway, mustFetch(t, p.client, request(t, method, n.url("/"), strings.NewReader("order"))).StatusCode)
		assert.Equal(t, 1, p.attempts())
		assert.Len(t, server.Requests(), requests, method)
	}
}

func TestNetHTTPResendsWithinOneAttempt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		method, key string
		requests    int
	}{{http.MethodGet, "", 2}, {http.MethodPost, "key", 2}, {http.MethodPost, "", 1}, {http.MethodPut, "", 1}} {
		server := serve(t, http1, httptestutil.Status(http.StatusOK), httptestutil.Reset())
		p := newProbe(t, noRetries)
		mustFetch(t, p.client, get(t, server.URL)) // leaves an idle connection

		req := request(t, c.method, server.URL, strings.NewReader("order"))
		if c.key != "" {
			req.Header.Set("Idempotency-Key", c.key)
		}
		_, err := fetch(p.client, req)
		require.Error(t, err)
		assert.Equal(t, 1+1, p.attempts())
		assert.Len(t, server.Requests(), 1+c.requests, c)
	}
}

func TestOnlyTheOuterOfTwoTransportsRetries(t *testing.T) {
	t.Parallel()
	server := serve(t, http1, unavailable())
	mustFetch(t, newProbe(t, steady.WithBase(newProbe(t))).client, get(t, server.URL))
	assert.Len(t, server.Requests(), 4)
}

func TestRetriesMultiplyAcrossProcesses(t *testing.T) {
	t.Parallel()
	server := serve(t, http1, unavailable())
	mustFetch(t, newProbe(t).client, get(t, startGateway(t, server).url))
	assert.Len(t, server.Requests(), 4*4)
}
