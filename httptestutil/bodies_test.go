package httptestutil_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady/httptestutil"
)

type recordingT struct {
	testing.TB
	cleanup  func()
	failures []string
}

func (t *recordingT) Cleanup(f func()) { t.cleanup = f }

func (t *recordingT) Errorf(format string, args ...any) {
	t.failures = append(t.failures, fmt.Sprintf(format, args...))
}

func TestCheckBodiesNamesAndClosesTheOpenOnes(t *testing.T) {
	inBubbles(t, func(t *testing.T, cfg httptestutil.Config) {
		server, client := start(t, cfg, httptestutil.Status(200), httptestutil.Status(503))
		recorder := &recordingT{TB: t}
		client.Transport = httptestutil.CheckBodies(recorder, client.Transport)
		get(t, client, server.URL)
		_, err := client.Get(server.URL + "/secret")
		require.NoError(t, err)

		recorder.cleanup()
		assert.Equal(t, []string{"httptestutil: the body of response 2 (GET, status 503) was never closed"}, recorder.failures)
	})
}

func TestCheckBodiesPassesTheKit(t *testing.T) {
	httptestutil.TestLayer(t, func(next http.RoundTripper) http.RoundTripper {
		return httptestutil.CheckBodies(t, next)
	})
}

func TestCheckBodiesKeepsWriteWithoutInventingCloseWrite(t *testing.T) {
	base := httptestutil.RoundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: 101, Body: struct {
			io.ReadCloser
			io.Writer
		}{http.NoBody, io.Discard}}, nil
	})
	resp, err := httptestutil.CheckBodies(t, base).RoundTrip(&http.Request{})
	require.NoError(t, err)
	defer resp.Body.Close()
	assert.Implements(t, (*io.Writer)(nil), resp.Body)
	assert.NotImplements(t, (*interface{ CloseWrite() error })(nil), resp.Body)
}
