package steady_test

import (
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
)

const bufferedJSON = `{"stock":[1,2,3]}`

func buffering(maxBytes int) steady.Option {
	return func(o *steady.Options) {
		o.Buffer.MaxBytes = int64(maxBytes)
		o.AttemptTimeout, o.Retry.MaxRetries, o.Retry.Delay, o.Retry.Jitter = time.Second, 3, 100*time.Millisecond, 0
	}
}

// bodyInPieces answers without a length, pauses before each piece, and then runs end.
func bodyInPieces(header http.Header, status int, pause time.Duration, end func(), pieces ...string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		for name, values := range header {
			w.Header()[name] = values
		}
		w.WriteHeader(status)
		for _, piece := range pieces {
			w.(http.Flusher).Flush()
			time.Sleep(pause)
			_, _ = io.WriteString(w, piece)
		}
		w.(http.Flusher).Flush()
		end()
	})
}

func bodyEnds()   {}
func bodyBreaks() { panic(http.ErrAbortHandler) }

func gzippedBody(text string) string {
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	w.Close()
	return packed.String()
}

func TestBufferRetriesABodyThatBreaks(t *testing.T) {
	packed := gzippedBody(bufferedJSON)
	faults := map[string]http.Handler{
		"cut":                   httptestutil.Truncate(bufferedJSON, 5),
		"cut before any byte":   httptestutil.Truncate(bufferedJSON, 0),
		"cut without a length":  bodyInPieces(nil, 200, 0, bodyBreaks, bufferedJSON),
		"short of its length":   httptestutil.Respond(200, bufferedJSON[:5], "Content-Length", "17"),
		"stalled":               httptestutil.Stall(200, bufferedJSON[:5]),
		"gzip that ends midway": httptestutil.Respond(200, packed[:len(packed)-4], "Content-Encoding", "gzip"),
	}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		for name, fault := range faults {
			for _, sizes := range []struct {
				client  int
				request *int64
				retried bool
			}{{len(bufferedJSON), nil, true}, {0, new(int64(100)), true}, {0, nil, false}, {100, new(int64(0)), false}} {
				server.Script(fault, httptestutil.Respond(200, bufferedJSON))
				client, _ := newClient(t, httptestutil.CheckBodies(t, server.Transport()), buffering(sizes.client))
				got := get(steady.PerRequest(t.Context(), steady.RequestOptions{MaxBufferBytes: sizes.request}), client, server.URL)
				if sizes.retried {
					require.NoError(t, got.err, name)
					assert.Equal(t, bufferedJSON, got.body, name)
				} else {
					assert.Error(t, got.err, name)
				}
			}
		}
	})
}

func TestBufferCountsABrokenBodyForTheBreaker(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Truncate(bufferedJSON, 5), httptestutil.Stall(200, "{"))
		client, _ := newClient(t, server.Transport(), buffering(100), func(o *steady.Options) { o.Breaker.ConsecutiveFailures = 2 })
		require.ErrorIs(t, get(t.Context(), client, server.URL).err, steady.ErrAttemptTimeout)
		require.ErrorIs(t, get(t.Context(), client, server.URL).err, steady.ErrCircuitOpen)
	})
}

func TestBufferDoesNotRepeatAWrite(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Truncate(bufferedJSON, 5))
		client, _ := newClient(t, server.Transport(), buffering(100), writesAt(steady.WritesUnsent))
		var report steady.Report
		require.Error(t, send(client, newWrite(steady.PerRequest(t.Context(), steady.RequestOptions{Report: &report}), server.URL)).err)
		assert.Len(t, server.Requests(), 1)
		assert.True(t, report.MayHaveArrived)
	})
}

func TestBufferPassesLargeBodiesAndStreamsThrough(t *testing.T) {
	const pause = 100 * time.Millisecond
	tests := map[string]struct {
		header  http.Header
		maxSize int
		held    time.Duration // before the caller gets the response
	}{
		"exactly the limit":   {nil, 9, 3 * pause},
		"declared too large":  {http.Header{"Content-Length": {"9"}}, 8, 0},
		"turns out too large": {nil, 5, 2 * pause},
		"events":              {http.Header{"Content-Type": {"text/event-stream"}}, 100, 0},
		"records":             {http.Header{"Content-Type": {"application/x-ndjson"}}, 100, 0},
	}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		for name, test := range tests {
			server.Script(bodyInPieces(test.header, 200, pause, bodyEnds, "abc", "def", "ghi"))
			client, _ := newClient(t, httptestutil.CheckBodies(t, server.Transport()), buffering(test.maxSize))
			start := time.Now()
			resp, err := client.Get(server.URL)
			require.NoError(t, err, name)
			assert.Equal(t, test.held, time.Since(start), name)
			body, err := io.ReadAll(resp.Body)
			resp.Body.Close()
			require.NoError(t, err, name)
			assert.Equal(t, "abcdefghi", string(body), name)
		}
	})
}

func TestBufferLeavesTheBreakOfALargeBodyToTheCaller(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(bodyInPieces(nil, 200, time.Millisecond, bodyBreaks, "abc", "def"))
		client, _ := newClient(t, server.Transport(), buffering(4))
		got := get(t.Context(), client, server.URL)
		require.Error(t, got.err)
		assert.Equal(t, "abcdef", got.body)
		assert.Len(t, server.Requests(), 1)
	})
}

func TestBufferKeepsTrailersAndHeadResponses(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, bufferedJSON)
			w.(http.Flusher).Flush()
			w.Header().Set(http.TrailerPrefix+"Checksum", "7")
		}), httptestutil.Respond(200, "", "Content-Length", "17"))
		client, _ := newClient(t, httptestutil.CheckBodies(t, server.Transport()), buffering(100))
		got := get(t.Context(), client, server.URL)
		require.NoError(t, got.err)
		assert.Equal(t, "7", got.resp.Trailer.Get("Checksum"))

		head := send(client, newRequest(t.Context(), http.MethodHead, server.URL, nil))
		require.NoError(t, head.err)
		assert.EqualValues(t, 17, head.resp.ContentLength)
		assert.Len(t, server.Requests(), 2)
	})
}

func TestBufferKeepsRetryAfterWhenTheBodyBreaks(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, _ := newClient(t, server.Transport(), buffering(100))
		for _, status := range []int{429, 503} {
			server.Script(bodyInPieces(http.Header{"Retry-After": {"5"}}, status, 0, bodyBreaks, "slow"), httptestutil.Status(200))
			got := get(t.Context(), client, server.URL)
			assert.Equal(t, 200, got.status)
			assert.GreaterOrEqual(t, got.took, 5*time.Second)
		}
		server.Script(bodyInPieces(nil, 429, 0, bodyBreaks, "slow"), httptestutil.Status(200))
		assert.Equal(t, 429, get(t.Context(), client, server.URL).status)
	})
}
