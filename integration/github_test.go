package integration_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-github/v93/github"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

func githubClient(t *testing.T, p *probe, server *httptestutil.Server) *github.Client {
	client, err := github.NewClient(github.WithHTTPClient(p.client), github.WithURLs(&server.URL, &server.URL), github.WithAuthToken("token"))
	require.NoError(t, err)
	return client
}

const repositoryJSON = `{"id": 1, "name": "steady"}`

func quotaSpent(reset time.Duration) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		httptestutil.Respond(http.StatusForbidden, `{"message": "API rate limit exceeded"}`,
			"X-RateLimit-Limit", "60", "X-RateLimit-Remaining", "0",
			"X-RateLimit-Reset", strconv.FormatInt(time.Now().Add(reset).Unix(), 10)).ServeHTTP(w, r)
	})
}

func followingHeaders(o *steady.Options) { o.RateLimit.FollowHeaders = true }

func TestGitHubReadRecoversFromAnErrorAndACutAnswer(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		server := serve(t, config, unavailable(), httptestutil.Truncate(repositoryJSON, 10), httptestutil.Respond(200, repositoryJSON))
		p := newProbe(t, reaching(t, server), func(o *steady.Options) { o.Buffer.MaxBytes = 1 << 20 })

		repository, _, err := githubClient(t, p, server).Repositories.Get(testContext(t), "owner", "steady")
		require.NoError(t, err)
		assert.Equal(t, "steady", repository.GetName())
		assert.Equal(t, []string{"Bearer token", "Bearer token", "Bearer token"}, headerOfEach(server, "Authorization"))
	})
}

func TestGitHubDecodesTheLastFailure(t *testing.T) {
	t.Parallel()
	server := serve(t, http2, httptestutil.Respond(http.StatusBadGateway, `{"message": "Server Error"}`))
	client := githubClient(t, newProbe(t, reaching(t, server), openingAfter(5)), server)

	_, _, err := client.Repositories.Get(testContext(t), "owner", "steady")
	var failure *github.ErrorResponse
	require.ErrorAs(t, err, &failure)
	assert.ErrorContains(t, err, "GET "+server.URL+"/repos/owner/steady: 502 Server Error")

	_, _, err = client.Issues.Create(testContext(t), "owner", "steady", github.CreateIssueRequest{})
	assert.ErrorAs(t, err, &failure)
	assert.Len(t, server.Requests(), 4+1)

	_, _, err = client.Repositories.Get(testContext(t), "owner", "steady")
	assert.ErrorIs(t, err, steady.ErrCircuitOpen)
}

func TestGitHubSpentQuotaIsTheSDKsToReport(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]steady.Option{"by default": nil, "when the reset is far off": {followingHeaders}} {
		server := serve(t, http1, quotaSpent(time.Hour))
		client := githubClient(t, newProbe(t, options...), server)
		for range 2 {
			_, _, err := client.Repositories.Get(testContext(t), "owner", "steady")
			assert.ErrorAs(t, err, new(*github.RateLimitError), name)
		}
		assert.Len(t, server.Requests(), 1, name)
	}
}

func TestGitHubShortLimitsAreWaitedOut(t *testing.T) {
	t.Parallel()
	for name, limit := range map[string]http.Handler{
		"primary":   quotaSpent(2 * time.Second),
		"secondary": httptestutil.RetryAfter(http.StatusForbidden, time.Second),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := serve(t, http1, limit, httptestutil.Respond(200, repositoryJSON))
			p := newProbe(t, followingHeaders)

			_, _, err := githubClient(t, p, server).Repositories.Get(testContext(t), "owner", "steady")
			require.NoError(t, err)
			requests := server.Requests()
			require.Len(t, requests, 2)
			assert.GreaterOrEqual(t, requests[1].Time.Sub(requests[0].Time), time.Second)
			assert.Zero(t, p.failures())
		})
	}
}

func TestGitHubAssetUploadIsReplayedFromItsFile(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		content, path := noise(1, 512<<10), filepath.Join(t.TempDir(), "asset.bin")
		require.NoError(t, os.WriteFile(path, content, 0o600))
		file, err := os.Open(path)
		require.NoError(t, err)
		defer file.Close()
		server := serve(t, config, unavailable(), httptestutil.Respond(http.StatusCreated, `{"id": 7}`))
		p := newProbe(t, reaching(t, server), func(o *steady.Options) { o.Retry.Writes = steady.WritesAlways })

		asset, _, err := githubClient(t, p, server).Repositories.UploadReleaseAsset(testContext(t), "owner", "steady", 1, &github.UploadOptions{Name: "asset.bin"}, file)
		require.NoError(t, err)
		assert.EqualValues(t, 7, asset.GetID())
		require.Len(t, server.Requests(), 2)
		assert.Equal(t, digest(content), digest(server.Requests()[1].Body))
	})
}

func TestGitHubAssetDownloadIsRedirectedAndResumed(t *testing.T) {
	t.Parallel()
	content := noise(1, 512<<10)
	storage := serve(t, http1, unavailable(), cutObject(content), wholeObject(content))
	server := serve(t, http1, httptestutil.Respond(http.StatusFound, "", "Location", storage.URL))
	p := newProbe(t, resuming)

	body, _, err := githubClient(t, p, server).Repositories.DownloadReleaseAsset(testContext(t), "owner", "steady", 7, p.client)
	require.NoError(t, err)
	defer body.Close()
	got, err := io.ReadAll(body)
	require.NoError(t, err)
	assert.Equal(t, digest(content), digest(got))
	assert.Equal(t, []string{"", "", ""}, headerOfEach(storage, "Authorization"))
}
