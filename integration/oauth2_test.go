package integration_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/classify"
	"github.com/steady-http/steady/httptestutil"
)

// issueTokens gives out token-1, token-2 and so on, each about to expire.
func issueTokens() http.Handler {
	var issued atomic.Int32
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": "token-%d", "token_type": "Bearer", "expires_in": 1}`, issued.Add(1))
	})
}

func tokensFrom(t *testing.T, issuer *httptestutil.Server, through http.RoundTripper) oauth2.TokenSource {
	config := clientcredentials.Config{ClientID: "id", ClientSecret: "secret", TokenURL: issuer.URL, AuthStyle: oauth2.AuthStyleInHeader}
	return config.TokenSource(context.WithValue(testContext(t), oauth2.HTTPClient, &http.Client{Transport: through}))
}

func headerOfEach(server *httptestutil.Server, name string) (values []string) {
	for _, req := range server.Requests() {
		values = append(values, req.Header.Get(name))
	}
	return values
}

func TestOAuth2OnTopSendsOneTokenWithEveryAttempt(t *testing.T) {
	t.Parallel()
	issuer, api := serve(t, http1, issueTokens()), serve(t, http1, unavailable(), httptestutil.Status(200))
	p := newProbe(t, func(o *steady.Options) { o.Concurrency.Limit = 1 })
	client := &http.Client{Transport: &oauth2.Transport{Source: tokensFrom(t, issuer, p), Base: p}}

	assert.Equal(t, http.StatusOK, mustFetch(t, client, get(t, api.URL)).StatusCode)
	assert.Equal(t, []string{"Bearer token-1", "Bearer token-1"}, headerOfEach(api, "Authorization"))
}

func tokensBeneath(tokens oauth2.TokenSource) steady.Option {
	return steady.WithBase(&oauth2.Transport{Source: tokens, Base: steady.DefaultBase()})
}

func tokensInPrepare(tokens oauth2.TokenSource) steady.Option {
	return func(o *steady.Options) {
		o.Prepare = func(attempt *http.Request) error {
			token, err := tokens.Token()
			if err == nil {
				token.SetAuthHeader(attempt)
			}
			return err
		}
	}
}

func TestOAuth2RenewsTheTokenBetweenAttempts(t *testing.T) {
	t.Parallel()
	for name, wire := range map[string]func(oauth2.TokenSource) steady.Option{"beneath": tokensBeneath, "in Prepare": tokensInPrepare} {
		issuer, api := serve(t, http1, issueTokens()), serve(t, http1, unavailable(), answerDigest)
		p := newProbe(t, wire(tokensFrom(t, issuer, issuer.Transport())))

		req := steady.SafeToRepeat(request(t, http.MethodPost, api.URL, strings.NewReader("order")))
		assert.Equal(t, digest([]byte("order")), string(mustFetch(t, p.client, req).body), name)
		assert.Equal(t, []string{"Bearer token-1", "Bearer token-2"}, headerOfEach(api, "Authorization"), name)
		assert.Empty(t, req.Header, name)
	}
}

func TestOAuth2OnTopClonesAwayThePermissionToRepeat(t *testing.T) {
	t.Parallel()
	api := serve(t, http1, unavailable())
	client := &http.Client{Transport: &oauth2.Transport{Source: oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "token"}), Base: newProbe(t)}}

	mustFetch(t, client, steady.SafeToRepeat(request(t, http.MethodPost, api.URL, strings.NewReader("order"))))
	assert.Len(t, api.Requests(), 1)
}

func TestOAuth2TokenRequestIsAWrite(t *testing.T) {
	t.Parallel()
	issuer := serve(t, http1, unavailable(), unavailable(), issueTokens())

	_, err := tokensFrom(t, issuer, newProbe(t)).Token()
	assert.ErrorAs(t, err, new(*oauth2.RetrieveError))
	assert.Len(t, issuer.Requests(), 1)

	token, err := tokensFrom(t, issuer, newProbe(t, func(o *steady.Options) { o.Retry.Writes = steady.WritesAlways })).Token()
	require.NoError(t, err)
	assert.Equal(t, "token-1", token.AccessToken)
}

func TestOAuth2RejectedCredentials(t *testing.T) {
	t.Parallel()
	ignoringTheIssuer := func(req *http.Request, resp *http.Response, err error) classify.Verdict {
		if errors.As(err, new(*oauth2.RetrieveError)) {
			return classify.Ignored
		}
		return classify.Default(req, resp, err)
	}
	for name, c := range map[string]struct {
		wire                    func(oauth2.TokenSource) steady.Option
		classifier              classify.Classifier
		tokenRequests, failures int
	}{
		"beneath, they look like the API's failure": {tokensBeneath, nil, 4, 4},
		"unless a classifier knows better":          {tokensBeneath, ignoringTheIssuer, 1, 0},
		"in Prepare, they end the call":             {tokensInPrepare, nil, 1, 0},
	} {
		t.Run(name, func(t *testing.T) {
			api := serve(t, http1)
			issuer := serve(t, http1, httptestutil.Respond(401, `{"error": "invalid_client"}`, "Content-Type", "application/json"))
			p := newProbe(t, c.wire(tokensFrom(t, issuer, issuer.Transport())), func(o *steady.Options) { o.Classifier = c.classifier })

			_, err := fetch(p.client, get(t, api.URL))
			var rejected *oauth2.RetrieveError
			require.ErrorAs(t, err, &rejected)
			assert.Equal(t, "invalid_client", rejected.ErrorCode)
			assert.Len(t, issuer.Requests(), c.tokenRequests)
			assert.Equal(t, c.failures, p.failures())
			assert.Empty(t, api.Requests())
		})
	}
}

func TestOAuth2KeepsOurErrors(t *testing.T) {
	t.Parallel()
	issuer, api := serve(t, http1, issueTokens()), serve(t, http1)
	for _, isolated := range []*httptestutil.Server{issuer, api} {
		p := newProbe(t)
		require.NoError(t, p.Breakers().Isolate(isolated.URL))

		_, err := fetch(&http.Client{Transport: &oauth2.Transport{Source: tokensFrom(t, issuer, p), Base: p}}, get(t, api.URL))
		var refused *steady.RefusedError
		require.ErrorAs(t, err, &refused)
		assert.Equal(t, isolated.URL, refused.Key)
	}
}
