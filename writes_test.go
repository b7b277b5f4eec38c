package steady_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

func writesAt(step steady.Writes) steady.Option {
	return func(o *steady.Options) {
		o.Retry.Writes, o.Retry.MaxRetries, o.Retry.Delay, o.Retry.Jitter = step, 3, 100*time.Millisecond, 0
		o.TotalTimeout, o.AttemptTimeout = 30*time.Second, 2*time.Second
	}
}

func generatingKeys(o *steady.Options) { o.Retry.GenerateIdempotencyKey = true }

func newWrite(ctx context.Context, url string) *http.Request {
	return newRequest(ctx, http.MethodPost, url, strings.NewReader("pay"))
}

func newKeyedWrite(ctx context.Context, url string) *http.Request {
	req := newWrite(ctx, url)
	req.Header.Set("Idempotency-Key", "mine")
	return req
}

func keysSeenBy(server *httptestutil.Server) (keys []string) {
	for _, r := range server.Requests() {
		keys = append(keys, r.Header.Get("Idempotency-Key"))
	}
	return keys
}

var errDialRefused = &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}

// dialsFailing returns a base whose n-th dial, counted from 1, fails with the error that fault returns.
func dialsFailing(server *httptestutil.Server, fault func(n int, address string) error) *http.Transport {
	base := server.Transport()
	dial := base.DialContext
	var dials atomic.Int32
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if err := fault(int(dials.Add(1)), address); err != nil {
			return nil, err
		}
		return dial(ctx, network, address)
	}
	return base
}

func dialsRefused(server *httptestutil.Server, first, last int) *http.Transport {
	return dialsFailing(server, func(n int, _ string) error {
		if n >= first && n <= last {
			return errDialRefused
		}
		return nil
	})
}

func TestWritesSteps(t *testing.T) {
	// Each kind of write, and the first step that repeats it.
	kinds := []struct {
		name, method, key string
		unsent            bool
		from              steady.Writes
	}{
		{name: "unsent POST", method: http.MethodPost, unsent: true, from: steady.WritesUnsent},
		{name: "unsent PUT", method: http.MethodPut, unsent: true, from: steady.WritesUnsent},
		{name: "PUT", method: http.MethodPut, from: steady.WritesIdempotent},
		{name: "DELETE", method: http.MethodDelete, from: steady.WritesIdempotent},
		{name: "keyed POST", method: http.MethodPost, key: "k", from: steady.WritesIdempotent},
		{name: "POST", method: http.MethodPost, from: steady.WritesAlways},
		{name: "PATCH", method: http.MethodPatch, from: steady.WritesAlways},
		{name: "unknown method", method: "put", from: steady.WritesAlways},
	}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		for _, kind := range kinds {
			for step := range steady.WritesAlways + 1 {
				for _, perRequest := range []bool{false, true} {
					name := fmt.Sprintf("%s at %v, per request: %v", kind.name, step, perRequest)
					base := server.Transport()
					server.Script(httptestutil.Status(503), httptestutil.Status(201))
					if kind.unsent {
						base = dialsRefused(server, 1, 1)
						server.Script(httptestutil.Status(201))
					}
					var report steady.Report
					req := newRequest(steady.PerRequest(t.Context(), steady.RequestOptions{Report: &report}), kind.method, server.URL, strings.NewReader("pay"))
					if kind.key != "" {
						req.Header.Set("Idempotency-Key", kind.key)
					}
					configured := step
					if perRequest {
						req, configured = steady.RepeatWrite(req, step), steady.WritesAlways-step
					}
					client, _ := newClient(t, base, writesAt(configured))

					got := send(client, req)
					if step >= kind.from {
						assert.Equal(t, 201, got.status, name)
						assert.Equal(t, 2, report.Attempts, name)
					} else {
						assert.Equal(t, 1, report.Attempts, name)
						assert.Equal(t, strategies.ReasonUnsafe, report.Stopped, name)
					}
				}
			}
		}
		for _, r := range server.Requests() {
			assert.Equal(t, "pay", string(r.Body))
		}
	})
}

func TestWritesAreOptIn(t *testing.T) {
	o := steady.DefaultOptions()
	assert.Equal(t, steady.WritesNever, o.Retry.Writes)
	assert.False(t, o.Retry.GenerateIdempotencyKey)
	assert.Zero(t, o.Buffer)
	assert.Zero(t, o.Resume)
}

func TestWriteWithOneShotBodyIsSentOnce(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Status(503))
		client, _ := newClient(t, server.Transport(), writesAt(steady.WritesAlways))
		req := newWrite(t.Context(), server.URL)
		req.GetBody = nil
		assert.Equal(t, 503, send(client, req).status)
		assert.Len(t, server.Requests(), 1)
	})
}

func TestWriteThatTimesOutWhileDiallingIsUnsent(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		base := dialsFailing(server, func(n int, _ string) error {
			if n == 1 {
				time.Sleep(time.Minute)
			}
			return nil
		})
		client, _ := newClient(t, base, writesAt(steady.WritesUnsent))
		assert.Equal(t, 200, send(client, newWrite(t.Context(), server.URL)).status)
		time.Sleep(time.Minute) // the late connection must not carry the first attempt
		assert.Len(t, server.Requests(), 1)
	})
}

// On a reused connection net/http resends a keyed write by itself. If the second
// dial fails, that error hides a request that arrived.
func TestDialErrorIsNoProofThatAWriteWasUnsent(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Status(200), httptestutil.Reset())
		client, _ := newClient(t, dialsRefused(server, 2, 2), writesAt(steady.WritesUnsent))
		warm := get(t.Context(), client, server.URL)
		require.NoError(t, warm.err)

		var report steady.Report
		got := send(client, newKeyedWrite(steady.PerRequest(t.Context(), steady.RequestOptions{Report: &report}), server.URL))
		require.Error(t, got.err)
		if warm.resp.ProtoMajor == 1 {
			require.ErrorIs(t, got.err, syscall.ECONNREFUSED)
		}
		assert.Len(t, server.Requests(), 2)
		assert.Equal(t, 1, report.Attempts)
		assert.True(t, report.MayHaveArrived)
	})
}

func TestBaseThatReportsNothingMayHaveSentTheWrite(t *testing.T) {
	silent := httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) {
		req.Body.Close()
		return nil, errDialRefused
	})
	client, _ := newClient(t, silent, writesAt(steady.WritesUnsent))
	var report steady.Report
	got := send(client, newWrite(steady.PerRequest(t.Context(), steady.RequestOptions{Report: &report}), "http://shop.test"))
	require.ErrorIs(t, got.err, syscall.ECONNREFUSED)
	assert.Equal(t, 1, report.Attempts)
	assert.True(t, report.MayHaveArrived)
}

func TestWritesKeepTheCallersTraceHooks(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		var wanted, got, answered atomic.Int32
		ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{
			GetConn:              func(string) { wanted.Add(1) },
			GotConn:              func(httptrace.GotConnInfo) { got.Add(1) },
			GotFirstResponseByte: func() { answered.Add(1) },
		})
		client, _ := newClient(t, dialsRefused(server, 1, 2), writesAt(steady.WritesUnsent))
		assert.Equal(t, 200, send(client, newWrite(ctx, server.URL)).status)
		assert.Equal(t, []int32{3, 1, 1}, []int32{wanted.Load(), got.Load(), answered.Load()})
	})
}

func TestGeneratedKeyIsOnePerCall(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, _ := newClient(t, server.Transport(), writesAt(steady.WritesIdempotent), generatingKeys)
		server.Script(httptestutil.Reset(), httptestutil.Respond(307, "", "Location", "/moved"), httptestutil.Status(503), httptestutil.Status(201))
		req := newWrite(t.Context(), server.URL)
		first := send(client, req)
		require.Equal(t, 201, first.status)
		assert.Empty(t, req.Header, "the caller's request is unchanged")

		// Neither the same request nor a context from the redirect passes the key on.
		req.Body, _ = req.GetBody()
		send(client, req)
		send(client, newWrite(first.resp.Request.Response.Request.Context(), server.URL))

		keys := keysSeenBy(server)
		require.Len(t, keys, 6)
		assert.Regexp(t, `^"[A-Z2-7]{26,}"$`, keys[0])
		assert.Equal(t, []string{keys[0], keys[0], keys[0]}, keys[1:4])
		assert.Len(t, map[string]bool{keys[0]: true, keys[4]: true, keys[5]: true, "": true}, 4)
	})
}

func TestKeyIsGeneratedOnlyWhereItIsDue(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, _ := newClient(t, server.Transport(), writesAt(steady.WritesIdempotent), generatingKeys)
		send(client, newKeyedWrite(t.Context(), server.URL))
		send(client, newRequest(t.Context(), http.MethodGet, server.URL, nil))
		send(client, newRequest(t.Context(), http.MethodPut, server.URL, nil))
		send(client, steady.RepeatWrite(newWrite(t.Context(), server.URL), steady.WritesUnsent))
		assert.Equal(t, []string{"mine", "", "", ""}, keysSeenBy(server))
	})
}

func TestKeyedWriteNeedsNoClientSetting(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, _ := newClient(t, server.Transport(), writesAt(steady.WritesNever))
		server.Script(httptestutil.Reset(), httptestutil.Status(201))
		original := newWrite(t.Context(), server.URL)
		req := steady.KeyedWrite(original)
		key := req.Header.Get("Idempotency-Key")
		require.NotEmpty(t, key)

		assert.Equal(t, 201, send(client, req).status)
		send(client, steady.KeyedWrite(newKeyedWrite(t.Context(), server.URL)))
		assert.Equal(t, []string{key, key, "mine"}, keysSeenBy(server))
		assert.Empty(t, original.Header)
		assert.NotEqual(t, key, steady.KeyedWrite(original).Header.Get("Idempotency-Key"))
	})
}

func TestKeyedWritesAreNeverHedged(t *testing.T) {
	orders := map[string]func(*steady.Options) []steady.Layer{
		"standard":          steady.StandardLayers,
		"hedge above retry": func(o *steady.Options) []steady.Layer { return []steady.Layer{o.Hedge, o.Retry} },
	}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Delay(time.Second, httptestutil.Status(201)))
		for name, order := range orders {
			copies := func(req *http.Request, generate bool) int {
				transport, err := steady.Compose(order, steady.WithBase(server.Transport()), writesAt(steady.WritesAlways), func(o *steady.Options) {
					o.Hedge.MaxHedges, o.Hedge.Delay, o.Retry.GenerateIdempotencyKey = 1, time.Millisecond, generate
				})
				require.NoError(t, err)
				before := len(server.Requests())
				require.Equal(t, 201, send(&http.Client{Transport: transport}, req).status)
				return len(server.Requests()) - before
			}
			assert.Equal(t, 2, copies(newWrite(t.Context(), server.URL), false), "%s: no key", name)
			assert.Equal(t, 1, copies(newKeyedWrite(t.Context(), server.URL), false), "%s: the caller's key", name)
			assert.Equal(t, 1, copies(newWrite(t.Context(), server.URL), true), "%s: a generated key", name)
		}
	})
}

func TestConflictAfterAWriteOfUnknownFateIsRetried(t *testing.T) {
	conflict, created := httptestutil.Status(409), httptestutil.Status(201)
	tests := []struct {
		name             string
		script           []http.Handler
		refused          int
		unkeyed          bool
		status, attempts int
	}{
		{name: "after a reset", script: []http.Handler{httptestutil.Reset(), conflict, conflict, created}, status: 201, attempts: 4},
		{name: "after a timeout", script: []http.Handler{httptestutil.Delay(time.Hour, created), conflict, created}, status: 201, attempts: 3},
		{name: "after a gateway timeout", script: []http.Handler{httptestutil.Status(504), conflict, created}, status: 201, attempts: 3},
		{name: "until the retries end", script: []http.Handler{httptestutil.Reset(), conflict}, status: 409, attempts: 4},
		{name: "not at first", script: []http.Handler{conflict, created}, status: 409, attempts: 1},
		{name: "not after a refused dial", script: []http.Handler{conflict, created}, refused: 1, status: 409, attempts: 2},
		{name: "not after a 429", script: []http.Handler{httptestutil.RetryAfter(429, time.Second), conflict, created}, status: 409, attempts: 2},
		{name: "not without a key", script: []http.Handler{httptestutil.Reset(), conflict, created}, unkeyed: true, status: 409, attempts: 2},
	}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		for _, test := range tests {
			server.Script(test.script...)
			client, _ := newClient(t, dialsRefused(server, 1, test.refused), writesAt(steady.WritesAlways),
				func(o *steady.Options) { o.Retry.GenerateIdempotencyKey = !test.unkeyed })
			var report steady.Report
			got := send(client, newWrite(steady.PerRequest(t.Context(), steady.RequestOptions{Report: &report}), server.URL))
			assert.Equal(t, test.status, got.status, test.name)
			assert.Equal(t, test.attempts, report.Attempts, test.name)
		}
	})
}

func TestConflictAfterAResendByTheBaseIsRetriedWhenItAsks(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Status(200), httptestutil.Reset(), httptestutil.RetryAfter(409, 5*time.Second), httptestutil.Status(201))
		client, _ := newClient(t, server.Transport(), writesAt(steady.WritesIdempotent))
		get(t.Context(), client, server.URL)
		got := send(client, newKeyedWrite(t.Context(), server.URL))
		assert.Equal(t, 201, got.status)
		assert.GreaterOrEqual(t, got.took, 5*time.Second)
	})
}

func TestRepeatWriteRaisesTheStepOfOneRequestOnly(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, _ := newClient(t, server.Transport(), writesAt(steady.WritesNever))
		client.Timeout = time.Minute // which makes a shallow copy
		status := func(req *http.Request) int {
			server.Script(httptestutil.Status(503), httptestutil.Status(201))
			return send(client, req).status
		}
		granted := func() *http.Request { return steady.SafeToRepeat(newWrite(t.Context(), server.URL)) }

		req := granted()
		assert.Equal(t, 201, status(req))
		assert.Equal(t, 503, status(newWrite(req.Context(), server.URL)), "a reused context")
		assert.Equal(t, 503, status(granted().Clone(req.Context())), "a clone")
	})
}

func TestRepeatWriteLowersTheStepOfClonesAndRedirectsToo(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, _ := newClient(t, server.Transport(), writesAt(steady.WritesAlways))

		server.Script(httptestutil.Status(503), httptestutil.Status(201))
		req := steady.RepeatWrite(newWrite(t.Context(), server.URL), steady.WritesNever)
		assert.Equal(t, 503, send(client, req.Clone(req.Context())).status, "a clone, as middleware makes")

		server.Script(httptestutil.Respond(307, "", "Location", "/moved"), httptestutil.Status(503), httptestutil.Status(201))
		assert.Equal(t, 503, send(client, steady.RepeatWrite(newWrite(t.Context(), server.URL), steady.WritesNever)).status, "a redirect")
	})
}

func TestMayHaveArrived(t *testing.T) {
	passOn := strategies.LayerFunc(func(next http.RoundTripper) http.RoundTripper {
		return httptestutil.RoundTripFunc(func(req *http.Request) (*http.Response, error) { return next.RoundTrip(req.Clone(req.Context())) })
	})
	build := func(t *testing.T, base http.RoundTripper, layers func(*steady.Options) []steady.Layer, option steady.Option) http.RoundTripper {
		transport, err := steady.Compose(layers, steady.WithBase(base), writesAt(steady.WritesAlways), option)
		require.NoError(t, err)
		return transport
	}
	asIs := func(*steady.Options) {}
	clients := map[string]func(*testing.T, http.RoundTripper) *http.Client{
		"standard": func(t *testing.T, base http.RoundTripper) *http.Client {
			return &http.Client{Transport: build(t, base, steady.StandardLayers, asIs)}
		},
		"Client.Timeout": func(t *testing.T, base http.RoundTripper) *http.Client {
			return &http.Client{Transport: build(t, base, steady.StandardLayers, asIs), Timeout: 500 * time.Millisecond}
		},
		"hedges": func(t *testing.T, base http.RoundTripper) *http.Client {
			return &http.Client{Transport: build(t, base, steady.StandardLayers, func(o *steady.Options) {
				o.Hedge.MaxHedges, o.Hedge.Delay = 2, time.Millisecond
			})}
		},
		"failover": func(t *testing.T, base http.RoundTripper) *http.Client {
			return &http.Client{Transport: build(t, base, steady.StandardLayers, func(o *steady.Options) {
				o.Endpoints = []steady.Endpoint{{URL: "http://shop.test"}, {URL: "http://standby.test"}}
			})}
		},
		"nested": func(t *testing.T, base http.RoundTripper) *http.Client {
			return &http.Client{Transport: build(t, build(t, base, steady.StandardLayers, asIs), steady.StandardLayers, asIs)}
		},
		"layers of the user's": func(t *testing.T, base http.RoundTripper) *http.Client {
			return &http.Client{Transport: build(t, base, func(o *steady.Options) []steady.Layer {
				return []steady.Layer{passOn, o.Retry, passOn, strategies.AttemptTimeout{Duration: time.Second}}
			}, asIs)}
		},
	}
	// Only the first dial succeeds, if any does, so the last error is seldom the telling one.
	fates := map[string]http.Handler{
		"refused":    nil,
		"reset":      httptestutil.Reset(),
		"unanswered": httptestutil.Delay(time.Hour, httptestutil.Status(201)),
		"redirected": httptestutil.Respond(303, "", "Location", "http://elsewhere.test"),
	}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		for name, client := range clients {
			for fate, step := range fates {
				firstRefused := 1
				if step != nil {
					server.Script(step)
					firstRefused = 2
				}
				var report steady.Report
				ctx := steady.PerRequest(t.Context(), steady.RequestOptions{Report: &report})
				got := send(client(t, dialsRefused(server, firstRefused, 100)), newWrite(ctx, "http://shop.test"))
				require.Error(t, got.err, "%s, %s", name, fate)
				assert.Equal(t, step != nil, report.MayHaveArrived, "%s, %s", name, fate)
			}
		}
	})
}

func TestWriteThatWeTurnAwayCannotHaveArrived(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		errNoToken := errors.New("no token")
		client, transport := newClient(t, server.Transport(), func(o *steady.Options) {
			o.Prepare = func(*http.Request) error { return errNoToken }
		})
		report := steady.Report{MayHaveArrived: true}
		ctx := steady.PerRequest(t.Context(), steady.RequestOptions{Report: &report})
		require.ErrorIs(t, send(client, newWrite(ctx, server.URL)).err, errNoToken)
		assert.False(t, report.MayHaveArrived)

		transport.Breakers().IsolateAll()
		require.ErrorIs(t, send(client, newWrite(ctx, server.URL)).err, steady.ErrCircuitOpen)
		assert.False(t, report.MayHaveArrived)
		assert.Empty(t, server.Requests())
	})
}

func fileToUpload(t *testing.T, content string) *os.File {
	path := filepath.Join(t.TempDir(), "upload")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { file.Close() })
	return file
}

func TestSetFileBodySendsTheWholeFileOnEveryAttempt(t *testing.T) {
	var content strings.Builder
	for i := range 100_000 {
		fmt.Fprintln(&content, i)
	}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		file := fileToUpload(t, content.String())
		_, err := file.Seek(7, io.SeekStart)
		require.NoError(t, err)
		answerEarly := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(503) })
		server.Script(answerEarly, httptestutil.Reset(), httptestutil.Status(201))
		client, _ := newClient(t, server.Transport(), writesAt(steady.WritesIdempotent))
		req := newRequest(t.Context(), http.MethodPut, server.URL, nil)
		require.NoError(t, steady.SetFileBody(req, file))

		require.Equal(t, 201, send(client, req).status)
		last := server.Requests()[2]
		assert.True(t, content.String() == string(last.Body), "the last attempt carries the file")
		assert.Equal(t, fmt.Sprint(content.Len()), last.Header.Get("Content-Length"))
		offset, err := file.Seek(0, io.SeekCurrent)
		require.NoError(t, err, "the file stays open")
		assert.EqualValues(t, 7, offset)
	})
}

func TestSetFileBodyWithOddFiles(t *testing.T) {
	req := newRequest(t.Context(), http.MethodPut, "http://shop.test", nil)
	require.NoError(t, steady.SetFileBody(req, fileToUpload(t, "")))
	assert.Equal(t, http.NoBody, req.Body)

	directory, err := os.Open(t.TempDir())
	require.NoError(t, err)
	require.ErrorContains(t, steady.SetFileBody(req, directory), "regular file")
	directory.Close()
	require.ErrorIs(t, steady.SetFileBody(req, directory), os.ErrClosed)
	require.ErrorIs(t, steady.SetFileBody(req, nil), os.ErrInvalid)
}
