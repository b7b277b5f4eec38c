package httptestutil

import (
	"bytes"
	"context"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
)

// Config chooses how a [Server] is reached. The zero value is plain HTTP/1.1
// on a loopback socket.
type Config struct {
	// HTTP2 selects HTTP/2, which is unencrypted (h2c) unless TLS is set.
	HTTP2 bool
	// TLS serves https, with a certificate that [Server.Connect] trusts.
	TLS bool
	// InMemory uses no sockets, so that the server can run on the fake clock
	// of a [testing/synctest] bubble. Create and close it inside the bubble.
	InMemory bool
}

// String returns a name fit for a subtest, such as "http2-tls-memory".
func (c Config) String() string {
	name := "http1"
	if c.HTTP2 {
		name = "http2"
	}
	if c.TLS {
		name += "-tls"
	}
	if c.InMemory {
		return name + "-memory"
	}
	return name + "-loopback"
}

// protocols keeps HTTP/1.1 beside HTTP/2 where TLS can negotiate between them,
// because upgrades need it.
func (c Config) protocols() *http.Protocols {
	var protocols http.Protocols
	protocols.SetHTTP1(!c.HTTP2 || c.TLS)
	protocols.SetHTTP2(c.HTTP2 && c.TLS)
	protocols.SetUnencryptedHTTP2(c.HTTP2 && !c.TLS)
	return &protocols
}

// A Server answers requests from a script and records what it received.
// It is safe for concurrent use.
type Server struct {
	// URL is the server's origin, with no trailing slash.
	URL string

	config      Config
	network     *network
	cancelSteps context.CancelFunc
	running     sync.WaitGroup // the accept loop, connections and steps

	mu       sync.Mutex
	script   []http.Handler // what is left of it; never empty
	requests []*Request
	closed   bool
}

// NewServer starts a server that gives its n-th request to the n-th step of
// script. The last step repeats, and an empty script answers 200. The caller
// must call [Server.Close].
//
// It panics if a step is nil or if no loopback port can be had.
func NewServer(cfg Config, script ...http.Handler) *Server {
	s := &Server{config: cfg}
	s.Script(script...)
	s.network = newNetwork(cfg.InMemory)

	ctx, cancel := context.WithCancel(context.Background())
	s.cancelSteps = cancel
	server := &http.Server{
		Handler:     http.HandlerFunc(s.serve),
		Protocols:   cfg.protocols(),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState:   s.countRunning,
		ErrorLog:    log.New(panicLog{}, "", 0),
	}
	server.Protocols.SetHTTP1(true)

	// Serving ends only when Close closes the listener, so its error is no news.
	if cfg.TLS {
		s.URL = "https://" + s.network.Addr().String()
		server.TLSConfig = serverTLS()
		s.running.Go(func() { _ = server.ServeTLS(s.network, "", "") })
	} else {
		s.URL = "http://" + s.network.Addr().String()
		s.running.Go(func() { _ = server.Serve(s.network) })
	}
	return s
}

// Close ends every connection, hijacked ones too, cancels the context of every
// running step and waits for the steps to return. Later dials are refused.
// It may be called more than once, but not from a step.
//
// The client's goroutines end with their connections, except that net/http
// keeps one for each HTTP/1.1 response body that is neither read nor closed.
func (s *Server) Close() {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()

	s.network.shutDown()
	s.cancelSteps()
	s.running.Wait()
}

// Script replaces the script; the next request gets its first step. Running
// steps go on, and the record of requests is kept.
func (s *Server) Script(steps ...http.Handler) {
	if slices.Contains(steps, nil) {
		panic("httptestutil: a step of the script is nil")
	}
	if len(steps) == 0 {
		steps = []http.Handler{Status(http.StatusOK)}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.script = slices.Clone(steps)
}

// Transport returns a new transport that reaches the server, as by
// [Server.Connect]. Its connections end when the server is closed.
func (s *Server) Transport() *http.Transport {
	transport := &http.Transport{}
	s.Connect(transport)
	return transport
}

// Connect makes transport send every request to the server, whatever host its
// URL names; the scheme must be that of [Server.URL]. It sets the dialer, the
// TLS roots and server name and the protocols, and removes the proxy. Other
// settings, such as pool sizes and HTTP/2 pings, are kept. Call it before the
// transport's first use.
func (s *Server) Connect(transport *http.Transport) {
	transport.Proxy = nil
	transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
		return s.network.dial(ctx)
	}
	transport.DialTLSContext = nil
	transport.DialTLS = nil //nolint:staticcheck // Deprecated, but it would still bypass DialContext.
	transport.TLSClientConfig = trustServer(transport.TLSClientConfig)
	transport.Protocols = s.config.protocols()
}

// Connections returns the number of connections accepted so far.
func (s *Server) Connections() int { return s.network.acceptedCount() }

// BlackHole makes the connections that exist now swallow all bytes in both
// directions, as when a firewall forgets them. The client gets no sign of it
// until the server is closed. New connections work.
func (s *Server) BlackHole() { s.network.blackHole() }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		abort()
	}
	s.running.Add(1)
	defer s.running.Done()
	step := s.script[0]
	if len(s.script) > 1 {
		s.script = s.script[1:]
	}
	r = s.recordLocked(r)
	s.mu.Unlock()

	step.ServeHTTP(w, r)
}

// countRunning lets Close wait for net/http's goroutine of each connection.
// It sleeps before some closes, and a bubble must not end during a sleep.
func (s *Server) countRunning(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		s.running.Add(1)
	case http.StateClosed, http.StateHijacked:
		s.running.Done()
	}
}

// panicLog logs the panics of steps. It drops net/http's complaints about
// broken connections, which are the purpose of this server.
type panicLog struct{}

func (panicLog) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("panic serving")) {
		log.Print(string(line))
	}
	return len(line), nil
}
