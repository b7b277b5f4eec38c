package integration_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

// s3Client takes nothing from the environment, so it can reach only the given server.
func s3Client(p *probe, server *httptestutil.Server, retryer aws.Retryer) *s3.Client {
	return s3.New(s3.Options{
		Region:       "us-east-1",
		Credentials:  credentials.NewStaticCredentialsProvider("test", "test", ""),
		BaseEndpoint: &server.URL,
		UsePathStyle: true,
		HTTPClient:   p.client,
		Retryer:      retryer,

		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenSupported,
	})
}

// sdkRetries is the SDK's standard policy without its waits.
func sdkRetries() aws.Retryer {
	return retry.NewStandard(func(o *retry.StandardOptions) {
		o.Backoff = retry.BackoffDelayerFunc(func(int, error) (time.Duration, error) { return 0, nil })
	})
}

var slowDown = httptestutil.Respond(http.StatusServiceUnavailable, `<Error><Code>SlowDown</Code></Error>`)

func getObject() *s3.GetObjectInput {
	return &s3.GetObjectInput{Bucket: new("bucket"), Key: new("key"), ChecksumMode: types.ChecksumModeEnabled}
}

func putObject(body io.Reader) *s3.PutObjectInput {
	return &s3.PutObjectInput{Bucket: new("bucket"), Key: new("key"), Body: body}
}

func describing(content []byte, next http.Handler) http.Handler {
	sum := sha256.Sum256(content)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("ETag", `"v1"`)
		w.Header().Set("X-Amz-Checksum-Sha256", base64.StdEncoding.EncodeToString(sum[:]))
		next.ServeHTTP(w, r)
	})
}

func wholeObject(content []byte) http.Handler {
	return describing(content, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}))
}

func cutObject(content []byte) http.Handler {
	return describing(content, httptestutil.Truncate(string(content), len(content)/2))
}

func TestS3DownloadIsRetriedAndResumed(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		content := noise(1, 1<<20)
		server := serve(t, config, slowDown, cutObject(content), wholeObject(content))
		client := s3Client(newProbe(t, reaching(t, server), resuming), server, aws.NopRetryer{})

		object, err := client.GetObject(testContext(t), getObject())
		require.NoError(t, err)
		defer object.Body.Close()
		got, err := io.ReadAll(object.Body)
		require.NoError(t, err, "the SDK checks the checksum of the whole")
		assert.Equal(t, digest(content), digest(got))
		signatures := headerOfEach(server, "Authorization")
		assert.Equal(t, []string{signatures[0], signatures[0], signatures[0]}, signatures)
	})
}

func TestS3DecodesTheLastFailureAndKeepsOurErrors(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		server := serve(t, config, slowDown)
		client := s3Client(newProbe(t, reaching(t, server), openingAfter(4)), server, aws.NopRetryer{})

		_, err := client.GetObject(testContext(t), getObject())
		var failure smithy.APIError
		require.ErrorAs(t, err, &failure)
		assert.Equal(t, "SlowDown", failure.ErrorCode())
		_, err = client.GetObject(testContext(t), getObject())
		assert.ErrorIs(t, err, steady.ErrCircuitOpen)
		assert.Len(t, server.Requests(), 4)

		server.Script(httptestutil.Hang())
		hasty := newProbe(t, reaching(t, server), noRetries, func(o *steady.Options) { o.AttemptTimeout = brief })
		_, err = s3Client(hasty, server, aws.NopRetryer{}).GetObject(testContext(t), getObject())
		assert.ErrorIs(t, err, steady.ErrAttemptTimeout)
	})
}

func TestS3LargeUploadArrivesWhole(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		content, stored := noise(1, 3<<20), make(chan []byte, 1)
		server := serve(t, config, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // a short read shows below
			stored <- body
		}))
		client := s3Client(newProbe(t, reaching(t, server), bodyLayers, idempotentWrites), server, aws.NopRetryer{})

		_, err := client.PutObject(testContext(t), putObject(bytes.NewReader(content)))
		require.NoError(t, err)
		if !config.HTTP2 { // whose server hides the header
			assert.Equal(t, []string{"100-continue"}, headerOfEach(server, "Expect"))
		}
		assert.True(t, bytes.Contains(<-stored, content), "over TLS it is framed, and followed by a checksum")
	})
}

func TestS3UploadCannotBeRetriedBeneathTheSDK(t *testing.T) {
	t.Parallel()
	server := serve(t, http1, slowDown, slowDown, httptestutil.Status(http.StatusNoContent))
	p := newProbe(t, idempotentWrites)
	client := s3Client(p, server, aws.NopRetryer{})

	_, err := client.PutObject(testContext(t), putObject(strings.NewReader("hello")))
	assert.ErrorContains(t, err, "SlowDown")
	assert.Equal(t, []strategies.Reason{strategies.ReasonOneShotBody}, p.reasons(strategies.EventRetryWithheld))

	_, err = client.DeleteObject(testContext(t), &s3.DeleteObjectInput{Bucket: new("bucket"), Key: new("key")})
	require.NoError(t, err, "it has no body")
	assert.Len(t, server.Requests(), 1+2)
}

func TestS3UploadIsRetriedByTheSDKAfterOurTimeout(t *testing.T) {
	t.Parallel()
	server := serve(t, http1, httptestutil.Hang(), httptestutil.Status(http.StatusOK))
	p := newProbe(t, noRetries, func(o *steady.Options) { o.AttemptTimeout = ample })

	_, err := s3Client(p, server, sdkRetries()).PutObject(testContext(t), putObject(strings.NewReader("hello")))
	require.NoError(t, err)
	require.Len(t, server.Requests(), 2)
	assert.Equal(t, "hello", string(server.Requests()[1].Body))
}

// The Close of the SDK's body waits for its Read. So does the SDK, but not with our permit.
func TestS3TimesOutAnUploadWhoseSourceStalls(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		config.TLS = true // without it the SDK wants to hash the body first
		server := serve(t, config, httptestutil.Status(http.StatusOK))
		p := newProbe(t, reaching(t, server), func(o *steady.Options) { o.TotalTimeout = ample })
		source, feed := io.Pipe()
		var upload sync.WaitGroup
		defer upload.Wait()
		defer feed.Close()

		upload.Go(func() {
			input := putObject(source)
			input.ContentLength = new(int64(100))
			_, err := s3Client(p, server, aws.NopRetryer{}).PutObject(testContext(t), input)
			assert.ErrorIs(t, err, steady.ErrTotalTimeout)
		})
		assertCallTimesOut(t, p)
	})
}
