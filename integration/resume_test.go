package integration_test

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

const (
	downloadSize = 4 << 20
	cutEvery     = 200_000 // bytes on each connection, headers included
	leastCuts    = downloadSize / cutEvery
)

// cutDownload publishes a file, and returns a URL at which its download keeps being cut.
func cutDownload(t *testing.T, n *nginx, content []byte, modified time.Time) string {
	n.publish("file", content, modified)
	proxy := startToxiproxy(t, n.address)
	proxy.add("limit_data", toxicAttributes{"bytes": cutEvery})
	return n.urlAt(proxy.Listen, "/file")
}

func resuming(o *steady.Options) { o.Resume.MaxResumes = 2 * leastCuts }

// atCut runs change just before the rest is asked for, for the given time.
func atCut(cut int, change func()) steady.Option {
	return steady.WithObserver(func(_ context.Context, e steady.Event) {
		if e.Kind == strategies.EventResume {
			if cut--; cut == 0 {
				change()
			}
		}
	})
}

func assertBrokenPrefix(t *testing.T, content []byte, got reply, err error) {
	t.Helper()
	// A cut arrives as a reset if the proxy had yet to read one of the client's HTTP/2 frames.
	if reset := got.Response != nil && got.ProtoMajor == 2 && errors.Is(err, syscall.ECONNRESET); !reset {
		assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
	assert.NotEmpty(t, got.body)
	assert.True(t, bytes.HasPrefix(content, got.body), "every byte read is of the first version")
}

func TestNginxResumesACutDownload(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		n, content := startNginx(t, config, ""), noise(1, downloadSize)
		p := newProbe(t, n.trusted, resuming)

		got := mustFetch(t, p.client, get(t, cutDownload(t, n, content, lastYear)))
		assert.Equal(t, http.StatusOK, got.StatusCode)
		assert.Equal(t, digest(content), digest(got.body))
		resumes := len(p.seen(strategies.EventResume))
		assert.GreaterOrEqual(t, resumes, leastCuts)
		assert.Equal(t, resumes, strings.Count(strings.Join(n.logged(resumes+1), "\n"), " 206 bytes="))
	})
}

func TestNginxResumesTheCallersOwnRange(t *testing.T) {
	t.Parallel()
	n, content := startNginx(t, http1, ""), noise(1, downloadSize)
	url := cutDownload(t, n, content, lastYear)
	for span, want := range map[string][]byte{
		"1000-999999": content[1000:1_000_000],
		"3000000-":    content[3_000_000:],
		"-700000":     content[downloadSize-700_000:],
	} {
		req := get(t, url)
		req.Header.Set("Range", "bytes="+span)
		got := mustFetch(t, newProbe(t, resuming).client, req)
		assert.Equal(t, digest(want), digest(got.body), span)
	}
}

func TestNginxResumesAfterARedirect(t *testing.T) {
	t.Parallel()
	n, content := startNginx(t, http1, `absolute_redirect off; location /file.old { return 302 /file; }`), noise(1, downloadSize)

	got := mustFetch(t, newProbe(t, resuming).client, get(t, cutDownload(t, n, content, lastYear)+".old"))
	assert.Equal(t, digest(content), digest(got.body))
}

func TestNginxFileThatChangesBetweenCutsFailsTheRead(t *testing.T) {
	onBothProtocols(t, func(t *testing.T, config httptestutil.Config) {
		n, content := startNginx(t, config, ""), noise(1, downloadSize)
		p := newProbe(t, n.trusted, resuming, atCut(3, func() { n.publish("file", noise(2, downloadSize), lastYear.Add(time.Second)) }))

		got, err := fetch(p.client, get(t, cutDownload(t, n, content, lastYear)))
		assertBrokenPrefix(t, content, got, err)
		// A reset drops bytes on their way, so only the last request tells how many arrived.
		assert.Contains(t, strings.Join(n.logged(4), "\n"), fmt.Sprintf(" 200 bytes=%d-", len(got.body)))
		assert.Len(t, p.seen(strategies.EventResume), 3)
	})
}

func TestNginxWithoutRangesFailsTheRead(t *testing.T) {
	t.Parallel()
	for directives, resumes := range map[string]int{
		`max_ranges 0;`:          1, // it answers the Range with a 200
		`etag off;`:              0,
		`gzip on; gzip_types *;`: 0,
	} {
		t.Run(directives, func(t *testing.T) {
			n, content := startNginx(t, http1, directives), hex.AppendEncode(nil, noise(1, downloadSize/2))
			p := newProbe(t, resuming)

			got, err := fetch(p.client, get(t, cutDownload(t, n, content, lastYear)))
			assertBrokenPrefix(t, content, got, err)
			assert.Len(t, p.seen(strategies.EventResume), resumes)
		})
	}
}

func TestNginxDownloadEndsWithTheLastResume(t *testing.T) {
	t.Parallel()
	n, content := startNginx(t, http1, ""), noise(1, downloadSize)
	p := newProbe(t, func(o *steady.Options) { o.Resume.MaxResumes = 2 })

	got, err := fetch(p.client, get(t, cutDownload(t, n, content, lastYear)))
	assertBrokenPrefix(t, content, got, err)
	require.Len(t, n.logged(3), 3)
}

// nginx's ETag is the size and the whole second of the last change.
func TestNginxFileRewrittenWithinItsFirstSecondFailsTheRead(t *testing.T) {
	t.Parallel()
	n, content := startNginx(t, http1, ""), noise(1, downloadSize)
	modified := time.Now().Add(time.Minute) // so that the second cannot be over, however slow the machine
	p := newProbe(t, resuming, atCut(1, func() { n.publish("file", noise(2, downloadSize), modified) }))

	got, err := fetch(p.client, get(t, cutDownload(t, n, content, modified)))
	assertBrokenPrefix(t, content, got, err)
}

func TestNginxFileThatIsOnlyFreshIsResumed(t *testing.T) {
	t.Parallel()
	n, content := startNginx(t, http1, ""), noise(1, downloadSize)
	p := newProbe(t, resuming)

	got, err := fetch(p.client, get(t, cutDownload(t, n, content, time.Now().Add(time.Minute))))
	require.NoError(t, err)
	assert.Equal(t, digest(content), digest(got.body))
	assert.NotEmpty(t, p.seen(strategies.EventResume))
}
