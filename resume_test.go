package steady_test

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

const resumeText = "0123456789abcdefghij"

func resuming(maxResumes int) steady.Option {
	return func(o *steady.Options) {
		o.Resume.MaxResumes, o.BodyIdleTimeout, o.AttemptTimeout = maxResumes, 5*time.Second, 2*time.Second
		o.Retry.MaxRetries, o.Retry.Delay, o.Retry.Jitter = 3, 100*time.Millisecond, 0
	}
}

// A download is a step that serves a file with ranges, and can go wrong.
type download struct {
	content, etag string
	ending        downloadEnding
	after         int                 // bytes of this response before the ending
	ask           func(*http.Request) // changes the request
	edit          func(http.Header)   // changes the response's headers
}

type downloadEnding int

const (
	downloadCompletes downloadEnding = iota
	downloadIsCut
	downloadStalls
	downloadEndsEarly // as if that were all
)

func wholeDownload() download { return download{content: resumeText, etag: `"v1"`} }

func (d download) that(ending downloadEnding, after int) download {
	d.ending, d.after = ending, after
	return d
}

func cutDownload(after int) download { return wholeDownload().that(downloadIsCut, after) }

func (d download) with(name, value string) download {
	earlier := d.edit
	d.edit = func(h http.Header) {
		if earlier != nil {
			earlier(h)
		}
		if h.Set(name, value); value == "" {
			h.Del(name)
		}
	}
	return d
}

func (d download) asked(name, value string) download {
	d.ask = func(r *http.Request) { r.Header.Set(name, value) }
	return d
}

func (d download) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r = r.Clone(r.Context()); d.ask != nil {
		d.ask(r)
	}
	w.Header().Set("Etag", d.etag)
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(&downloadWriter{w, d, r.Context()}, r, "", time.Time{}, strings.NewReader(d.content))
}

type downloadWriter struct {
	http.ResponseWriter
	download
	ctx context.Context
}

func (w *downloadWriter) WriteHeader(status int) {
	if w.edit != nil {
		w.edit(w.Header())
	}
	w.ResponseWriter.WriteHeader(status)
	w.ResponseWriter.(http.Flusher).Flush()
}

func (w *downloadWriter) Write(p []byte) (int, error) {
	if w.ending == downloadCompletes || len(p) <= w.after {
		w.after -= len(p)
		return w.ResponseWriter.Write(p)
	}
	n, _ := w.ResponseWriter.Write(p[:w.after])
	w.ResponseWriter.(http.Flusher).Flush()
	switch w.ending {
	case downloadEndsEarly:
		return n, io.ErrShortWrite
	case downloadStalls:
		<-w.ctx.Done()
	default:
	}
	panic(http.ErrAbortHandler)
}

func rangesSeenBy(server *httptestutil.Server) (ranges []string) {
	for _, r := range server.Requests() {
		ranges = append(ranges, strings.TrimSpace(r.Header.Get("Range")+" "+r.Header.Get("If-Range")))
	}
	return ranges
}

func randomContent(seed byte, size int) string {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return string(content)
}

func TestResumeContinuesACutOrStalledBody(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(cutDownload(3), wholeDownload().that(downloadStalls, 4), httptestutil.Status(503),
			cutDownload(0), wholeDownload().that(downloadEndsEarly, 5), wholeDownload())
		var reasons []strategies.Reason
		client, _ := newClient(t, httptestutil.CheckBodies(t, server.Transport()), resuming(4),
			steady.WithObserver(func(_ context.Context, e steady.Event) {
				if e.Kind == strategies.EventResume {
					reasons = append(reasons, e.Reason)
				}
			}))
		var report steady.Report
		req := newRequest(steady.PerRequest(t.Context(), steady.RequestOptions{Report: &report}), http.MethodGet, server.URL, nil)

		got := send(client, req)
		require.NoError(t, got.err)
		assert.Equal(t, resumeText, got.body)
		assert.Equal(t, 200, got.status)
		assert.Equal(t, []string{"", `bytes=3- "v1"`, `bytes=7- "v1"`, `bytes=7- "v1"`, `bytes=7- "v1"`, `bytes=12- "v1"`}, rangesSeenBy(server))
		assert.Equal(t, []strategies.Reason{"error", "body_idle_timeout", "error", "error"}, reasons)
		assert.Empty(t, req.Header)
		assert.Equal(t, 1, report.Attempts, "the report ends at the headers")
	})
}

func TestResumeADownloadCutAtTwentyPoints(t *testing.T) {
	file := download{content: randomContent(1, 4<<20), etag: `"v1"`}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		random := rand.New(rand.NewPCG(1, 2))
		var script []http.Handler
		for range 20 {
			script = append(script, file.that(downloadIsCut, random.IntN(len(file.content)/20)))
		}
		server.Script(append(script, file)...)
		client, _ := newClient(t, httptestutil.CheckBodies(t, server.Transport()), resuming(20))
		got := get(t.Context(), client, server.URL)
		require.NoError(t, got.err)
		assert.Equal(t, sha256.Sum256([]byte(file.content)), sha256.Sum256([]byte(got.body)))
		assert.Len(t, server.Requests(), 21)
	})
}

func TestResumeIsBoundedPerClientAndPerRequest(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(cutDownload(2))
		for _, test := range []struct {
			client  int
			request *int
			resumes int
		}{{0, nil, 0}, {2, nil, 2}, {0, new(3), 3}, {2, new(0), 0}} {
			client, _ := newClient(t, server.Transport(), resuming(test.client))
			got := get(steady.PerRequest(t.Context(), steady.RequestOptions{MaxResumes: test.request}), client, server.URL)
			require.Error(t, got.err)
			assert.Equal(t, resumeText[:2+2*test.resumes], got.body)
		}
	})
}

func TestResumeIsNotTriedWhereItIsUnsafe(t *testing.T) {
	stalled := wholeDownload().that(downloadStalls, 5)
	tests := map[string]struct {
		step   download
		method string
	}{
		"no validator":  {step: stalled.with("Etag", "")},
		"a weak one":    {step: stalled.with("Etag", `W/"v1"`)},
		"only a date":   {step: stalled.with("Etag", "").with("Last-Modified", "Mon, 01 Jan 1990 00:00:00 GMT")},
		"no ranges":     {step: stalled.with("Accept-Ranges", "none")},
		"decompressed":  {step: download{content: gzippedBody(resumeText), etag: `"v1"`}.that(downloadStalls, 20).with("Content-Encoding", "gzip")},
		"trailers":      {step: stalled.with("Trailer", "Checksum").with("Content-Length", "")},
		"not a GET":     {step: stalled, method: http.MethodPost},
		"several parts": {step: stalled.asked("Range", "bytes=0-3,8-11")},
	}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, _ := newClient(t, httptestutil.CheckBodies(t, server.Transport()), resuming(3))
		for name, test := range tests {
			server.Script(test.step, wholeDownload())
			before := len(server.Requests())
			require.ErrorIs(t, send(client, newRequest(t.Context(), test.method, server.URL, nil)).err, steady.ErrBodyIdleTimeout, name)
			assert.Len(t, server.Requests(), before+1, name)
		}
	})
}

func TestResumeRejectsWhatDoesNotContinueTheBody(t *testing.T) {
	changed := download{content: strings.ToUpper(resumeText), etag: `"v2"`}
	answers := map[string]http.Handler{
		"the file changed":             changed,
		"and If-Range is ignored":      changed.asked("If-Range", ""),
		"and the validator is missing": changed.asked("If-Range", "").with("Etag", ""),
		"a weak validator":             wholeDownload().with("Etag", `W/"v1"`),
		"Range is ignored":             wholeDownload().asked("Range", ""),
		"an earlier offset":            wholeDownload().asked("Range", "bytes=4-"),
		"a later offset":               wholeDownload().asked("Range", "bytes=6-"),
		"only a part of the rest":      wholeDownload().asked("Range", "bytes=5-10"),
		"another size":                 download{content: resumeText + "!", etag: `"v1"`},
		"another encoding":             wholeDownload().with("Content-Encoding", "br"),
		"no Content-Range":             wholeDownload().with("Content-Range", ""),
		"a length that disagrees":      wholeDownload().with("Content-Length", "16"),
		"a redirect":                   httptestutil.Respond(302, "", "Location", "/other"),
		"gone":                         httptestutil.Status(404),
		"down":                         httptestutil.Reset(),
	}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		for name, answer := range answers {
			server.Script(wholeDownload().that(downloadStalls, 5), answer)
			client, _ := newClient(t, httptestutil.CheckBodies(t, server.Transport()), resuming(3))
			resp, err := client.Get(server.URL)
			require.NoError(t, err)
			body, err := io.ReadAll(resp.Body)
			require.ErrorIs(t, err, steady.ErrBodyIdleTimeout, name)
			assert.Equal(t, resumeText[:5], string(body), name)
			_, again := resp.Body.Read(make([]byte, 1))
			assert.Equal(t, err, again, name)
			require.NoError(t, resp.Body.Close())
		}
	})
}

func TestResumeWithTheCallersOwnHeaders(t *testing.T) {
	packed := download{content: gzippedBody(resumeText), etag: `"v1-gzip"`}.with("Content-Encoding", "gzip")
	tests := []struct {
		header, value string
		file          download
		want          string
	}{
		{"Range", "bytes=4-13", wholeDownload(), resumeText[4:14]},
		{"Range", "bytes=-8", wholeDownload(), resumeText[12:]},
		{"Accept-Encoding", "gzip", packed, packed.content},
		{"Accept", "*/*", wholeDownload().with("Content-Length", ""), resumeText},
	}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, _ := newClient(t, server.Transport(), resuming(2))
		for _, test := range tests {
			server.Script(test.file.that(downloadIsCut, 3), test.file.that(downloadIsCut, 2), test.file)
			req := newRequest(t.Context(), http.MethodGet, server.URL, nil)
			req.Header.Set(test.header, test.value)
			got := send(client, req)
			require.NoError(t, got.err, test.value)
			assert.Equal(t, test.want, got.body, test.value)
		}
	})
}

func TestResumeABodyThatEndsWithItsHeaders(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		empty := httptestutil.Respond(200, "", "Etag", `"v1"`, "Content-Length", strconv.Itoa(len(resumeText)))
		server.Script(empty, wholeDownload(), empty)
		client, _ := newClient(t, server.Transport(), resuming(1))
		assert.Equal(t, resumeText, get(t.Context(), client, server.URL).body)
		require.NoError(t, send(client, newRequest(t.Context(), http.MethodHead, server.URL, nil)).err)
		assert.Len(t, server.Requests(), 3)
	})
}

func TestResumeAfterARedirectKeepsCredentialsAtHome(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		client, _ := newClient(t, server.Transport(), resuming(1), func(o *steady.Options) {
			o.Prepare = func(r *http.Request) error { r.Header.Set("Authorization", "secret"); return nil }
		})
		for host, want := range map[string]string{"api.test": "secret", "cdn.test": ""} {
			server.Script(httptestutil.Respond(302, "", "Location", "http://"+host+"/file"), cutDownload(3), wholeDownload())
			assert.Equal(t, resumeText, get(t.Context(), client, "http://api.test").body)
			requests := server.Requests()
			last := requests[len(requests)-1]
			assert.Equal(t, host+"/file", last.Host+last.URI)
			assert.Equal(t, want, last.Header.Get("Authorization"))
		}
	})
}

func TestResumeGoesThroughTheBreakerAndTheBudget(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(wholeDownload().that(downloadStalls, 2))
		client, transport := newClient(t, server.Transport(), resuming(9), func(o *steady.Options) {
			o.Retry.Budget = strategies.Budget{Reserve: 2}
		})
		time.AfterFunc(time.Second, transport.Breakers().IsolateAll)
		require.ErrorIs(t, get(t.Context(), client, server.URL).err, steady.ErrBodyIdleTimeout)
		assert.Len(t, server.Requests(), 1)

		transport.Breakers().ResetAll()
		got := get(t.Context(), client, server.URL)
		require.ErrorIs(t, got.err, steady.ErrBodyIdleTimeout)
		assert.Equal(t, resumeText[:6], got.body, "two resumes: the refused one cost nothing")
	})
}

func TestResumeKeepsItsProgressBesideABuffer(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(cutDownload(4))
		client, _ := newClient(t, server.Transport(), resuming(4), buffering(10))
		got := get(t.Context(), client, server.URL)
		require.NoError(t, got.err)
		assert.Equal(t, resumeText, got.body)
	})
}

func TestResumeNeedsNoSecondPermit(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(cutDownload(8))
		client, transport := newClient(t, server.Transport(), resuming(2), func(o *steady.Options) {
			o.Concurrency.Limit, o.Concurrency.HoldUntilBodyEnds = 1, true
		})
		resp, err := client.Get(server.URL)
		require.NoError(t, err)
		defer resp.Body.Close()
		_, err = io.ReadFull(resp.Body, make([]byte, 10))
		require.NoError(t, err)
		require.ErrorIs(t, get(t.Context(), client, server.URL).err, steady.ErrConcurrencyLimit)

		rest, err := io.ReadAll(resp.Body)
		require.NoError(t, err)
		assert.Equal(t, resumeText[10:], string(rest))
		inFlight, _ := transport.InFlight()
		assert.Zero(t, inFlight)
	})
}

func TestResumeAndTheTimeouts(t *testing.T) {
	above := func(o *steady.Options) []steady.Layer {
		return []steady.Layer{
			strategies.TotalTimeout{Duration: o.TotalTimeout, CoversBody: o.TotalTimeoutCoversBody},
			o.Resume, strategies.IdleTimeout{Body: o.BodyIdleTimeout},
		}
	}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		for name, layers := range map[string]func(*steady.Options) []steady.Layer{"standard": steady.StandardLayers, "timeout above": above} {
			run := func(coversBody bool, clientTimeout time.Duration, script ...http.Handler) reply {
				server.Script(script...)
				transport, err := steady.Compose(layers, steady.WithBase(server.Transport()), resuming(9), func(o *steady.Options) {
					o.TotalTimeout, o.TotalTimeoutCoversBody, o.AttemptTimeout = 12*time.Second, coversBody, 0
				})
				require.NoError(t, err)
				return get(t.Context(), &http.Client{Transport: transport, Timeout: clientTimeout}, server.URL)
			}
			slow := wholeDownload().that(downloadStalls, 4)

			got := run(false, 0, slow)
			require.NoError(t, got.err, name)
			assert.Equal(t, 20*time.Second, got.took, name)

			got = run(true, 0, slow)
			require.ErrorIs(t, got.err, steady.ErrTotalTimeout, name)
			assert.Equal(t, 12*time.Second, got.took, name)

			got = run(false, 7*time.Second, slow)
			require.ErrorIs(t, got.err, context.DeadlineExceeded, name)
			assert.Equal(t, 7*time.Second, got.took, name)

			got = run(false, time.Hour, slow, httptestutil.Hang())
			require.ErrorIs(t, got.err, steady.ErrBodyIdleTimeout, name)
			assert.Equal(t, 17*time.Second, got.took, "%s: the wait for the rest has a timeout of its own", name)
		}
	})
}

func TestResumeEndsWhenTheCallerGivesUp(t *testing.T) {
	moments := map[string][]http.Handler{
		"in the first body":    {wholeDownload().that(downloadStalls, 3)},
		"waiting for the rest": {cutDownload(3), httptestutil.Hang()},
		"between its retries":  {cutDownload(3), httptestutil.RetryAfter(503, 9*time.Second)},
		"in the second body":   {cutDownload(3), wholeDownload().that(downloadStalls, 3)},
	}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		for name, script := range moments {
			for _, closes := range []bool{true, false} {
				server.Script(script...)
				before := len(server.Requests())
				client, transport := newClient(t, httptestutil.CheckBodies(t, server.Transport()), resuming(9),
					func(o *steady.Options) { o.Concurrency.HoldUntilBodyEnds = true })
				ctx, cancel := context.WithCancel(t.Context())
				resp, err := client.Do(newRequest(ctx, http.MethodGet, server.URL, nil))
				require.NoError(t, err)
				start := time.Now()
				time.AfterFunc(time.Second, func() {
					if closes {
						resp.Body.Close()
					} else {
						cancel()
					}
				})

				_, err = io.ReadAll(resp.Body)
				require.Error(t, err, name)
				if !closes {
					require.ErrorIs(t, err, context.Canceled, name)
				}
				assert.Equal(t, time.Second, time.Since(start), name)
				resp.Body.Close()
				synctest.Wait()
				inFlight, _ := transport.InFlight()
				assert.Zero(t, inFlight, name)
				assert.Len(t, server.Requests(), before+len(script), name)
				cancel()
			}
		}
	})
}

func TestResumeRacesWithClose(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		server.Script(httptestutil.Delay(time.Millisecond, cutDownload(4)))
		client, _ := newClient(t, httptestutil.CheckBodies(t, server.Transport()), resuming(9))
		for i := range 100 {
			resp, err := client.Get(server.URL)
			require.NoError(t, err)
			closer := time.AfterFunc(time.Duration(i%5)*time.Millisecond, func() { resp.Body.Close() })
			body, err := io.ReadAll(resp.Body)
			require.Equal(t, resumeText[:len(body)], string(body))
			require.True(t, err != nil || len(body) == len(resumeText), "a clean end after %d bytes", len(body))
			if closer.Stop() {
				resp.Body.Close()
			}
		}
		synctest.Wait()
	})
}

// randomDownload draws one response, which is honest about the version that it holds and about nothing else.
func randomDownload(random *rand.Rand, versions [2]download) http.Handler {
	d := versions[0]
	size := len(d.content)
	switch random.IntN(24) {
	case 0:
		d = versions[1]
	case 1:
		d = versions[1].asked("If-Range", "")
	case 2:
		d = d.asked("Range", "")
	case 3:
		d.ask = func(r *http.Request) {
			if r.Header.Get("Range") != "" {
				r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", size/3, size-size%3))
			}
		}
	case 4:
		d = d.with("Etag", []string{"", `W/"v1"`}[random.IntN(2)])
	case 5:
		d = d.with("Content-Range", []string{"", "bytes */9", "bytes 9-1/5", "items 0-1/2"}[random.IntN(4)])
	case 6:
		return httptestutil.Status([]int{404, 416, 500, 503}[random.IntN(4)])
	case 7:
		return httptestutil.Reset()
	case 8, 9, 10, 11:
		d = d.with("Content-Length", "")
		// An early end is a whole body unless Content-Range tells otherwise.
		early := d.that(downloadEndsEarly, random.IntN(size))
		d = d.that(downloadEnding(random.IntN(3)), random.IntN(size))
		endsEarly := random.IntN(2) == 0
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if endsEarly && r.Header.Get("If-Range") == d.etag {
				early.ServeHTTP(w, r)
			} else {
				d.ServeHTTP(w, r)
			}
		})
	}
	return d.that(downloadEnding(random.IntN(4)), random.IntN(size))
}

func TestBodiesGiveTheExactBytesOrAnError(t *testing.T) {
	contents := [2]string{randomContent(1, 100_000), randomContent(2, 100_000)}
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		base := httptestutil.CheckBodies(t, server.Transport())
		var resumedWhole, failed int
		for seed := range uint64(400) {
			random := rand.New(rand.NewPCG(seed, 6))
			size := 1 + random.IntN([]int{4, 300, 5000, 100_000}[random.IntN(4)])
			versions := [2]download{{content: contents[0][:size], etag: `"v1"`}, {content: contents[1][:size], etag: `"v2"`}}
			var script []http.Handler
			for range 1 + random.IntN(8) {
				script = append(script, randomDownload(random, versions))
			}
			server.Script(append(script, versions[0])...)
			var resumed atomic.Bool
			client, _ := newClient(t, base, resuming(random.IntN(8)), func(o *steady.Options) {
				o.Buffer.MaxBytes = int64(random.IntN(2) * random.IntN(2*size))
			}, steady.WithObserver(func(_ context.Context, e steady.Event) {
				resumed.CompareAndSwap(false, e.Kind == strategies.EventResume)
			}))

			resp, err := client.Get(server.URL)
			if err != nil {
				continue
			}
			var body bytes.Buffer
			_, err = io.CopyBuffer(struct{ io.Writer }{&body}, resp.Body, make([]byte, 1+size/50+random.IntN(size)))
			resp.Body.Close()
			if resp.StatusCode != http.StatusOK {
				continue
			}
			want := versions[0].content
			if resp.Header.Get("Etag") == versions[1].etag {
				want = versions[1].content
			}
			require.True(t, strings.HasPrefix(want, body.String()), "seed %d: wrong bytes", seed)
			require.True(t, err != nil || body.Len() == size, "seed %d: a clean end after %d of %d bytes", seed, body.Len(), size)
			if err != nil {
				failed++
			} else if resumed.Load() {
				resumedWhole++
			}
		}
		assert.Greater(t, resumedWhole, 40)
		assert.Greater(t, failed, 40)
	})
}

func TestResumeGoesOnAfterABreakInTheBytesThatItCompares(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, server *httptestutil.Server) {
		// A file that nginx serves in the second of its last change.
		now := time.Now()
		date := now.UTC().Format(http.TimeFormat)
		fresh := download{content: resumeText, etag: fmt.Sprintf(`"%x-14"`, now.Unix())}.with("Last-Modified", date).with("Date", date)
		server.Script(fresh.that(downloadIsCut, 5), fresh.that(downloadIsCut, 2), fresh)
		client, _ := newClient(t, server.Transport(), resuming(2))

		r := get(t.Context(), client, server.URL)
		require.NoError(t, r.err)
		assert.Equal(t, resumeText, r.body)
		assert.Equal(t, "bytes=0-", server.Requests()[2].Header.Get("Range"))
	})
}
