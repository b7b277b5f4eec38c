package bench

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/steady-http/steady"
)

// A brokenFile is generated content whose reading fails once at each of its cuts.
type brokenFile struct {
	pattern []byte

	mu   sync.Mutex
	cuts []int64 // those still to come, in order
}

func newBrokenFile(size int64, cuts int) *brokenFile {
	source := rand.NewChaCha8([32]byte{})
	f := &brokenFile{pattern: make([]byte, 1_000_003)} // a prime, so that a slipped offset changes the sum
	must(source.Read(f.pattern))
	for range cuts {
		f.cuts = append(f.cuts, 1+rand.New(source).Int64N(size-1))
	}
	slices.Sort(f.cuts)
	return f
}

func (f *brokenFile) ReadAt(p []byte, offset int64) (n int, err error) {
	f.mu.Lock()
	if len(f.cuts) > 0 && f.cuts[0] < offset+int64(len(p)) {
		p, f.cuts, err = p[:max(0, f.cuts[0]-offset)], f.cuts[1:], errors.New("cut")
	}
	f.mu.Unlock()
	for n < len(p) {
		n += copy(p[n:], f.pattern[(offset+int64(n))%int64(len(f.pattern)):])
	}
	return n, err
}

type download struct {
	intact    bool
	received  int64
	requests  int
	took      time.Duration
	allocated uint64 // by client and server together, garbage included
}

const downloadCuts = 20

var resuming = standard(func(o *steady.Options) { o.Resume.MaxResumes = downloadCuts })

func fetchBrokenFile(t *testing.T, wrap wrapper, size int64) (d download) {
	want, got := sha256.New(), sha256.New()
	must(io.Copy(want, io.NewSectionReader(newBrokenFile(size, 0), 0, size)))

	file := newBrokenFile(size, downloadCuts)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		file.mu.Lock()
		d.requests++
		file.mu.Unlock()
		w.Header().Set("ETag", `"v1"`)
		w.Header().Set("Content-Type", "application/octet-stream")
		http.ServeContent(w, req, "", time.Time{}, io.NewSectionReader(file, 0, size))
	}))
	defer server.Close()

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	start := time.Now()
	resp, err := wrap(server.Client().Transport).RoundTrip(get(t.Context(), server.URL))
	require.NoError(t, err)
	defer resp.Body.Close()
	d.received, err = io.Copy(got, resp.Body)
	d.took = time.Since(start)
	runtime.ReadMemStats(&after)
	d.allocated = after.TotalAlloc - before.TotalAlloc
	d.intact = err == nil && bytes.Equal(want.Sum(nil), got.Sum(nil))
	return d
}

func reportDownload(t *testing.T, s *section) {
	table := s.table("A download that is cut at 20 random points", "Client and size", "MiB received", "Right SHA-256", "Requests", "Time", "KB allocated")
	run := func(label string, wrap wrapper, size int64) download {
		d := fetchBrokenFile(t, wrap, size)
		intact := map[bool]string{true: "yes", false: "no"}[d.intact]
		table.add(label, whole(d.received>>20), intact, whole(d.requests), d.took.Round(10*time.Millisecond).String(), whole(int64(d.allocated>>10)))
		return d
	}
	small, large := run("steady, 64 MiB", resuming, 64<<20), run("steady, 1 GiB", resuming, 1<<30)
	run("failsafe-go, 64 MiB", tuned.wrap, 64<<20)
	run("go-retryablehttp, 64 MiB", retryableAlone.wrap, 64<<20)
	s.target("1 GiB arrives intact", large.intact, "in %d requests", large.requests)
	growth := float64(large.allocated) / float64(small.allocated)
	s.target("Constant memory: 16 times the size allocates under twice as much", growth < 2, "%.2fx", growth)
}
