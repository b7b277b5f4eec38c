package httptestutil_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady/httptestutil"
)

type (
	sender    = func(*http.Request) (*http.Response, error)
	layerFunc func(next sender, req *http.Request) (*http.Response, error)
)

func (f layerFunc) wrap(next http.RoundTripper) http.RoundTripper { return testLayer{f, next} }

type testLayer struct {
	roundTrip layerFunc
	next      http.RoundTripper
}

func (l testLayer) RoundTrip(req *http.Request) (*http.Response, error) {
	return l.roundTrip(l.next.RoundTrip, req)
}

func (l testLayer) CloseIdleConnections() {
	(&http.Client{Transport: l.next}).CloseIdleConnections()
}

func canRepeat(req *http.Request) bool {
	return req.Method == http.MethodGet && req.Header.Get("Upgrade") == "" && (req.Body == nil || req.GetBody != nil)
}

func repeat(req *http.Request) *http.Request {
	again := req.WithContext(req.Context())
	if req.GetBody != nil {
		again.Body, _ = req.GetBody()
	}
	return again
}

// retry tries once more after a 5xx, with discard in between.
func retry(discard func(*http.Request, *http.Response) *http.Request) layerFunc {
	return func(next sender, req *http.Request) (*http.Response, error) {
		resp, err := next(req)
		if err != nil || resp.StatusCode < 500 || !canRepeat(req) {
			return resp, err
		}
		return next(discard(req, resp))
	}
}

// hedge sends a second request after delay and hands the loser to discard.
func hedge(delay time.Duration, discard func(*http.Response)) layerFunc {
	type result struct {
		resp *http.Response
		err  error
	}
	return func(next sender, req *http.Request) (*http.Response, error) {
		if !canRepeat(req) {
			return next(req)
		}
		results := make(chan result, 2)
		send := func(req *http.Request) {
			resp, err := next(req)
			results <- result{resp, err}
		}
		go send(req)
		second, stop := func() { send(repeat(req)) }, func() bool { return false }
		if delay > 0 {
			stop = time.AfterFunc(delay, second).Stop
		} else {
			go second()
		}
		winner := <-results
		if !stop() {
			go func() {
				if loser := <-results; loser.err == nil {
					discard(loser.resp)
				}
			}()
		}
		return winner.resp, winner.err
	}
}

// before changes a shallow copy of each request.
func before(change func(*http.Request)) layerFunc {
	return func(next sender, req *http.Request) (*http.Response, error) {
		req = req.WithContext(req.Context())
		change(req)
		return next(req)
	}
}

// after replaces each response.
func after(change func(*http.Response) *http.Response) layerFunc {
	return func(next sender, req *http.Request) (*http.Response, error) {
		resp, err := next(req)
		if err != nil {
			return nil, err
		}
		return change(resp), nil
	}
}

// onError replaces each error of the transport beneath.
func onError(replace sender) layerFunc {
	return func(next sender, req *http.Request) (*http.Response, error) {
		resp, err := next(req)
		if err != nil && req.Context().Err() == nil {
			return replace(req)
		}
		return resp, err
	}
}

func closeBody(resp *http.Response) { resp.Body.Close() }

func TestSoundLayersPassTheKit(t *testing.T) {
	for name, layer := range map[string]layerFunc{
		"plain": before(func(*http.Request) {}),
		"retry": retry(func(req *http.Request, resp *http.Response) *http.Request {
			resp.Body.Close()
			select {
			case <-time.After(5 * time.Second):
			case <-req.Context().Done():
			}
			return repeat(req)
		}),
		"hedge":         hedge(time.Second, closeBody),
		"hedge at once": hedge(0, closeBody),
		"fallback": onError(func(req *http.Request) (*http.Response, error) {
			return &http.Response{StatusCode: 200, Body: http.NoBody, Request: req}, nil
		}),
	} {
		t.Run(name, func(t *testing.T) { httptestutil.TestLayer(t, layer.wrap) })
	}
}

func buffer(body io.ReadCloser) io.ReadCloser {
	defer body.Close()
	content, _ := io.ReadAll(body)
	return io.NopCloser(bytes.NewReader(content))
}

type lockedBody struct {
	mu   sync.Mutex
	body io.ReadCloser
}

func (b *lockedBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.body.Read(p)
}

func (b *lockedBody) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.body.Close()
}

func wrapBody(wrap func(io.ReadCloser) io.ReadCloser) layerFunc {
	return after(func(resp *http.Response) *http.Response {
		resp.Body = wrap(resp.Body)
		return resp
	})
}

var (
	hideClose = before(func(req *http.Request) { req.Body = io.NopCloser(req.Body) })

	cancelOnReturn = layerFunc(func(next sender, req *http.Request) (*http.Response, error) {
		ctx, cancel := context.WithCancel(req.Context())
		defer cancel()
		return next(req.WithContext(ctx))
	})
	ignoreCancel = before(func(req *http.Request) { *req = *req.WithContext(context.WithoutCancel(req.Context())) })
)

// brokenLayers gives, for each fault, the subtest that must find it and its complaint.
var brokenLayers = map[string]struct {
	subtest, complaint string
	wrap               func(http.RoundTripper) http.RoundTripper
}{
	"sets a header": {"RequestUnchanged", "Header was changed",
		before(func(req *http.Request) { req.Header.Set("A", "b") }).wrap},
	"wraps NoBody": {"NoBodyKept", "with no body was given", before(func(req *http.Request) {
		if req.Body != nil {
			req.Body = io.NopCloser(req.Body)
		}
	}).wrap},
	"hides Close":          {"RequestBodyClosedOnSuccess", "request bodies never closed: 2", hideClose.wrap},
	"hides Close on error": {"RequestBodyClosedOnError", "request bodies never closed", hideClose.wrap},
	"leaves early": {"RequestBodyClosedWhenCancelled", "request bodies never closed",
		layerFunc(func(_ sender, req *http.Request) (*http.Response, error) { return nil, req.Context().Err() }).wrap},
	"resends a spent body": {"BodiesIntact", "RoundTrip: ", retry(func(req *http.Request, resp *http.Response) *http.Request {
		resp.Body.Close()
		spent := req.WithContext(req.Context())
		spent.GetBody = nil
		return spent
	}).wrap},
	"buffers uploads": {"RequestStreamed", "request body was held back",
		before(func(req *http.Request) { req.Body = buffer(req.Body) }).wrap},
	"buffers downloads": {"ResponseStreamed", "response body was held back", wrapBody(buffer).wrap},
	"clones the request": {"RequestTrailers", `want "trailer \"late\""`,
		before(func(req *http.Request) { req.Trailer = req.Trailer.Clone() }).wrap},
	"copies the response": {"ResponseTrailers", `trailer is ""`,
		after(func(resp *http.Response) *http.Response { return new(*resp) }).wrap},
	"flattens errors": {"BaseErrorMatches", "errors.Is does not find",
		onError(func(*http.Request) (*http.Response, error) { return nil, errors.New("failed") }).wrap},
	"returns both": {"BaseErrorMatches", "both a response and an error",
		onError(func(*http.Request) (*http.Response, error) { return &http.Response{}, io.EOF }).wrap},
	"returns neither": {"BaseErrorMatches", "neither a response nor an error",
		onError(func(*http.Request) (*http.Response, error) { return nil, nil }).wrap},
	"shows its context": {"CallersContext", "context of Response.Request has ended", cancelOnReturn.wrap},
	"cancels on return": {"BodyOutlivesRoundTrip", "context canceled", cancelOnReturn.wrap},
	"swallows Close": {"CloseUnblocksRead", "still waiting",
		wrapBody(func(body io.ReadCloser) io.ReadCloser { return io.NopCloser(body) }).wrap},
	"locks across Read": {"CloseUnblocksRead", "is a mutex held",
		wrapBody(func(body io.ReadCloser) io.ReadCloser { return &lockedBody{body: body} }).wrap},
	"ignores cancel":         {"CancelEndsCall", "after it was told to stop", ignoreCancel.wrap},
	"ignores cancel in Read": {"CancelEndsRead", "after it was told to stop", ignoreCancel.wrap},
	"sleeps": {"CancelEndsWait", "after it was told to stop", retry(func(req *http.Request, resp *http.Response) *http.Request {
		resp.Body.Close()
		time.Sleep(time.Second)
		return repeat(req)
	}).wrap},
	"hides Write": {"UpgradeWritable", "lacks Write or CloseWrite",
		wrapBody(func(body io.ReadCloser) io.ReadCloser { return struct{ io.ReadCloser }{body} }).wrap},
	"drops a failure": {"FailedResponsesClosed", "status 503) was never closed",
		retry(func(req *http.Request, _ *http.Response) *http.Request { return repeat(req) }).wrap},
	"drops a loser": {"LateResponsesClosed", "status 200) was never closed", hedge(time.Second, func(*http.Response) {}).wrap},
	"hides CloseIdleConnections": {"CloseIdleConnections", "did not reach",
		func(next http.RoundTripper) http.RoundTripper { return httptestutil.RoundTripFunc(next.RoundTrip) }},
	"mixes callers": {"Concurrent", `want "caller`, wrapBody(func(body io.ReadCloser) io.ReadCloser {
		body.Close()
		return io.NopCloser(strings.NewReader("caller 0"))
	}).wrap},
	"watches the context for ever": {"NoBodyKept", "goroutines are left",
		before(func(req *http.Request) { go func() { <-req.Context().Done() }() }).wrap},
	"runs a janitor": {"NoBodyKept", "goroutines are left", func(next http.RoundTripper) http.RoundTripper {
		go func() {
			for {
				time.Sleep(time.Second)
			}
		}()
		return next
	}},
}

// The kit reports through a real testing.T, so each broken layer fails in a
// process of its own.
func TestKitCatchesBrokenLayers(t *testing.T) {
	const variable = "HTTPTESTUTIL_BROKEN_LAYER"
	if name := os.Getenv(variable); name != "" {
		limit := time.Minute
		if name == "locks across Read" {
			limit = 100 * time.Millisecond
		}
		httptestutil.TestLayerWithin(t, brokenLayers[name].wrap, limit)
		return
	}
	binary, err := os.Executable()
	require.NoError(t, err)
	run := "-test.run=^" + t.Name() + "$/./"
	for name, broken := range brokenLayers {
		t.Run(name, func(t *testing.T) {
			child := exec.CommandContext(t.Context(), binary, run+"^"+broken.subtest+"$")
			child.Env = append(os.Environ(), variable+"="+name)
			output, err := child.CombinedOutput()
			require.Error(t, err, "%s", output)
			assert.Contains(t, string(output), broken.complaint)
			assert.Contains(t, string(output), "http1-memory/"+broken.subtest)
			if broken.subtest != "UpgradeWritable" {
				assert.Contains(t, string(output), "http2-memory/"+broken.subtest)
			}
			assert.NotContains(t, string(output), "panic: ")
		})
	}
}
