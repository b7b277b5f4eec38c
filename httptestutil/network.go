package httptestutil

import (
	"context"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// halfCloser is a connection that can end its sending side alone, as TCP can.
type halfCloser interface {
	net.Conn
	CloseWrite() error
}

// network is a server's listener. It keeps hold of the open connections,
// because net/http forgets hijacked ones.
type network struct {
	net.Listener
	connect  func(context.Context) (net.Conn, error)
	draining sync.WaitGroup

	mu       sync.Mutex
	open     map[*serverConn]struct{}
	accepted int
	down     bool
}

func newNetwork(inMemory bool) *network {
	n := &network{open: make(map[*serverConn]struct{})}
	if inMemory {
		listener := newMemoryListener()
		n.Listener, n.connect = listener, listener.dial
		return n
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(fmt.Errorf("httptestutil: %w", err))
	}
	n.Listener = listener
	n.connect = func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "tcp", listener.Addr().String())
	}
	return n
}

// dial refuses by itself after shutDown, when the port may be somebody else's.
func (n *network) dial(ctx context.Context) (net.Conn, error) {
	n.mu.Lock()
	down := n.down
	n.mu.Unlock()
	if down {
		return nil, refused(n.Addr())
	}
	return n.connect(ctx)
}

func refused(addr net.Addr) error {
	return &net.OpError{Op: "dial", Net: addr.Network(), Addr: addr, Err: syscall.ECONNREFUSED}
}

func (n *network) Accept() (net.Conn, error) {
	raw, err := n.Listener.Accept()
	if err != nil {
		return nil, err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.down {
		raw.Close()
		return nil, net.ErrClosed
	}
	conn := &serverConn{halfCloser: raw.(halfCloser), network: n}
	n.open[conn] = struct{}{}
	n.accepted++
	return conn, nil
}

func (n *network) acceptedCount() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.accepted
}

func (n *network) blackHole() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for conn := range n.open {
		conn.swallowing.Store(true)
	}
}

func (n *network) shutDown() {
	n.mu.Lock()
	n.down = true
	n.Close()
	for conn := range n.open {
		conn.halfCloser.Close()
	}
	n.mu.Unlock()
	n.draining.Wait()
}

// serverConn is the server's end of a connection, which can be black-holed.
type serverConn struct {
	halfCloser
	network    *network
	swallowing atomic.Bool
}

func (c *serverConn) Read(p []byte) (int, error) {
	for {
		n, err := c.halfCloser.Read(p)
		if !c.swallowing.Load() || len(p) == 0 {
			return n, err
		}
		if err != nil {
			return 0, err
		}
	}
}

func (c *serverConn) Write(p []byte) (int, error) {
	if c.swallowing.Load() {
		return len(p), nil
	}
	return c.halfCloser.Write(p)
}

func (c *serverConn) CloseWrite() error {
	if c.swallowing.Load() {
		return nil
	}
	return c.halfCloser.CloseWrite()
}

// Close leaves a black-holed connection open, and swallowing, until the client
// hangs up: a real close would tell the client what it must not learn.
func (c *serverConn) Close() error {
	n := c.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if !c.swallowing.Load() || n.down {
		delete(n.open, c)
		return c.halfCloser.Close()
	}
	n.draining.Go(func() {
		_ = c.SetReadDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, c)
		c.swallowing.Store(false)
		c.Close()
	})
	return nil
}
