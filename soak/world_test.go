package soak

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/steady-http/steady/httptestutil"
)

// Every delay and timeout is a multiple of tick, so that they often end at once and race.
const tick = 10 * time.Millisecond

// dice are seeded, and safe for concurrent use.
type dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.IntN(n)
}

func (d *dice) oneIn(n int) bool          { return d.below(n) == 0 }
func (d *dice) ticks(n int) time.Duration { return time.Duration(d.below(n)) * tick }
func pick[T any](d *dice, from ...T) T    { return from[d.below(len(from))] }

// after is time.AfterFunc without timers of zero, which in a bubble can crash the race detector.
func after(d time.Duration, f func()) {
	go func() {
		time.Sleep(d)
		f()
	}()
}

// A world is the servers and the network that the clients see.
type world struct {
	dice
	stormy   atomic.Bool  // whether anything goes wrong
	sickHost atomic.Value // a string: the host that fails every request

	connections, uploads atomic.Int64 // that are open
}

// content is served in prefixes, which the path gives the length of.
var content = func() string {
	data := make([]byte, 1<<16)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}()

func (w *world) strikes(oneIn int) bool { return w.stormy.Load() && w.oneIn(oneIn) }

var errPlannedPanic = errors.New("planned panic")

func (w *world) mayPanic(oneIn int) {
	if w.strikes(oneIn) {
		panic(errPlannedPanic)
	}
}

func (w *world) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	file := http.HandlerFunc(w.serveFile)
	var step http.Handler = file
	switch {
	case w.stormy.Load() && r.Host == w.sickHost.Load():
		step = pick(&w.dice, httptestutil.Status(503), httptestutil.Reset(), httptestutil.Delay(time.Second, file))
	case w.strikes(4):
		step = pick[http.Handler](&w.dice,
			httptestutil.Status(500), httptestutil.Status(409), httptestutil.Status(429), httptestutil.RetryAfter(503, 5*tick),
			httptestutil.Respond(403, "", "RateLimit", `"soak";r=0;t=1`),
			httptestutil.Respond(307, "moved", "Location", r.URL.Path), httptestutil.Respond(302, "", "Location", "http://c.test"+r.URL.Path),
			httptestutil.Reset(), httptestutil.Stall(503, "busy"), httptestutil.Delay(w.ticks(40), file),
			http.HandlerFunc(func(rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(503) }), // before the upload ends
		)
	}
	if w.strikes(30) {
		rw.Header().Set("Connection", "close")
	}
	httptestutil.Delay(w.ticks(3), step).ServeHTTP(rw, r)
}

func (w *world) serveFile(rw http.ResponseWriter, r *http.Request) {
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		panic(http.ErrAbortHandler)
	}
	size, _ := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/"))
	rw.Header().Set("Etag", `"v1"`)
	rw.Header().Set("Content-Type", "application/octet-stream")
	if size > 0 && w.strikes(5) {
		rw = &breakingWriter{rw, w.below(size), w.ticks(30)}
	}
	http.ServeContent(rw, r, "", time.Time{}, strings.NewReader(content[:size]))
}

// A breakingWriter lets some bytes through, stalls, and aborts.
type breakingWriter struct {
	http.ResponseWriter
	left  int
	stall time.Duration
}

func (w *breakingWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p[:min(len(p), w.left)])
	if w.left -= n; w.left == 0 {
		w.ResponseWriter.(http.Flusher).Flush()
		time.Sleep(w.stall)
		panic(http.ErrAbortHandler)
	}
	return n, err
}

// A link is a base that outlives its servers, which keep a record of every
// request and so are replaced each round.
type link struct {
	*http.Transport
	world  *world
	config httptestutil.Config
	server atomic.Pointer[httptestutil.Server]
}

func newLink(w *world, config httptestutil.Config) *link {
	l := &link{world: w, config: config}
	l.replaceServer()
	l.Transport = l.server.Load().Transport()
	l.DialContext = l.dial
	return l
}

func (l *link) replaceServer() {
	if old := l.server.Swap(httptestutil.NewServer(l.config, l.world)); old != nil {
		old.Close()
	}
}

func (l *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	w := l.world
	if w.strikes(10) {
		time.Sleep(w.ticks(30))
	}
	if w.strikes(10) {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	conn, err := l.server.Load().Transport().DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &countedConn{conn, opened(&w.connections)}, nil
}

func (l *link) RoundTrip(req *http.Request) (*http.Response, error) {
	if l.world.strikes(300) {
		if req.Body != nil {
			req.Body.Close()
		}
		panic(errPlannedPanic)
	}
	// net/http remembers each host that it failed to reach, which would hide a leak of ours.
	req = req.Clone(req.Context())
	if strings.HasPrefix(req.URL.Host, "stranger") {
		req.URL.Host = "stranger.test"
	}
	return l.Transport.RoundTrip(req)
}

// opened counts one more, and returns the function that takes it back, once.
func opened(count *atomic.Int64) func() {
	count.Add(1)
	return sync.OnceFunc(func() { count.Add(-1) })
}

type countedConn struct {
	net.Conn
	closed func()
}

func (c *countedConn) Close() error {
	c.closed()
	return c.Conn.Close()
}

const uploadSize = 1000

// An upload is a request body that is slow, and may fail.
type upload struct {
	io.Reader
	world  *world
	closed func()
}

func (w *world) newUpload() io.ReadCloser {
	return &upload{strings.NewReader(content[:uploadSize]), w, opened(&w.uploads)}
}

func (u *upload) Read(p []byte) (int, error) {
	time.Sleep(u.world.ticks(2))
	if u.world.strikes(40) {
		return 0, errors.New("the source failed")
	}
	return u.Reader.Read(p)
}

func (u *upload) Close() error {
	u.closed()
	return nil
}
