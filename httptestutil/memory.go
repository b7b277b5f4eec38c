package httptestutil

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"
)

// pipeCapacity plays the part of the socket buffers. Without a buffer, two
// sides that write at once deadlock; without a bound, no upload ever stalls.
const pipeCapacity = 256 << 10

type memoryAddr string

func (memoryAddr) Network() string  { return "memory" }
func (a memoryAddr) String() string { return string(a) }

type memoryListener struct {
	incoming  chan net.Conn
	closed    chan struct{}
	closeOnce sync.Once
}

func newMemoryListener() *memoryListener {
	return &memoryListener{incoming: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *memoryListener) dial(ctx context.Context) (net.Conn, error) {
	const clientAddr = memoryAddr("client.test:1")
	up, down := newPipe(), newPipe()
	select {
	case l.incoming <- &memoryConn{in: up, out: down, local: l.Addr(), remote: clientAddr}:
		return &memoryConn{in: down, out: up, local: clientAddr, remote: l.Addr()}, nil
	case <-l.closed:
		return nil, refused(l.Addr())
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.incoming:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *memoryListener) Close() error {
	l.closeOnce.Do(func() { close(l.closed) })
	return nil
}

func (*memoryListener) Addr() net.Addr { return memoryAddr(serverName) }

// memoryConn is one end of a pair of pipes. It fails with the errors of a socket.
type memoryConn struct {
	in, out       *pipe
	local, remote net.Addr
}

func (c *memoryConn) Read(p []byte) (int, error)  { return c.in.read(p) }
func (c *memoryConn) Write(p []byte) (int, error) { return c.out.write(p) }
func (c *memoryConn) LocalAddr() net.Addr         { return c.local }
func (c *memoryConn) RemoteAddr() net.Addr        { return c.remote }

func (c *memoryConn) Close() error {
	c.in.close(&c.in.reader)
	return c.CloseWrite()
}

func (c *memoryConn) CloseWrite() error {
	c.out.close(&c.out.writer)
	return nil
}

func (c *memoryConn) SetDeadline(t time.Time) error {
	c.in.setDeadline(&c.in.reader, t)
	return c.SetWriteDeadline(t)
}

func (c *memoryConn) SetReadDeadline(t time.Time) error {
	c.in.setDeadline(&c.in.reader, t)
	return nil
}

func (c *memoryConn) SetWriteDeadline(t time.Time) error {
	c.out.setDeadline(&c.out.writer, t)
	return nil
}

// pipe carries bytes one way. It waits on a sync.Cond, which a bubble counts
// as blocked, so that fake time moves on.
type pipe struct {
	mu             sync.Mutex
	changed        sync.Cond
	buffer         bytes.Buffer
	reader, writer pipeEnd
}

type pipeEnd struct {
	closed   bool
	deadline time.Time
}

func newPipe() *pipe {
	p := &pipe{}
	p.changed.L = &p.mu
	return p
}

func (p *pipe) read(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		switch err := p.reader.err(); {
		case err != nil:
			return 0, opError("read", err)
		case p.buffer.Len() > 0 || len(b) == 0:
			p.changed.Broadcast()
			return p.buffer.Read(b)
		case p.writer.closed:
			return 0, io.EOF
		}
		p.wait(p.reader.deadline)
	}
}

func (p *pipe) write(b []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	written := 0
	for {
		if err := p.writer.err(); err != nil {
			return written, opError("write", err)
		}
		if p.reader.closed {
			return written, opError("write", syscall.EPIPE)
		}
		if n := min(len(b)-written, pipeCapacity-p.buffer.Len()); n > 0 {
			p.buffer.Write(b[written : written+n])
			written += n
			p.changed.Broadcast()
		}
		if written == len(b) {
			return written, nil
		}
		p.wait(p.writer.deadline)
	}
}

// wait returns when the pipe has changed or deadline has come.
func (p *pipe) wait(deadline time.Time) {
	if !deadline.IsZero() {
		timer := time.AfterFunc(time.Until(deadline), func() { p.update(func() {}) })
		defer timer.Stop()
	}
	p.changed.Wait()
}

func (p *pipe) close(end *pipeEnd) { p.update(func() { end.closed = true }) }

func (p *pipe) setDeadline(end *pipeEnd, t time.Time) { p.update(func() { end.deadline = t }) }

func (p *pipe) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

func (e *pipeEnd) err() error {
	switch {
	case e.closed:
		return net.ErrClosed
	case !e.deadline.IsZero() && !time.Now().Before(e.deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

func opError(op string, err error) error { return &net.OpError{Op: op, Net: "memory", Err: err} }
