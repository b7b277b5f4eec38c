package httptestutil

import (
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func memoryPair() (a, b *memoryConn) {
	up, down := newPipe(), newPipe()
	return &memoryConn{in: up, out: down}, &memoryConn{in: down, out: up}
}

func TestMemoryConnBuffersBothWaysUntilItIsFull(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := memoryPair()
		for _, conn := range []*memoryConn{a, b} {
			start := time.Now()
			require.NoError(t, conn.SetDeadline(start.Add(time.Second)))
			n, err := conn.Write(make([]byte, pipeCapacity+1))
			require.ErrorIs(t, err, os.ErrDeadlineExceeded)
			assert.Equal(t, pipeCapacity, n)
			assert.Equal(t, time.Second, time.Since(start))
		}
	})
}

func TestMemoryConnDeadlineReachesABlockedRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := memoryPair()
		start := time.Now()
		time.AfterFunc(time.Second, func() { assert.NoError(t, a.SetReadDeadline(start.Add(time.Minute))) })
		assert.True(t, os.IsTimeout(readByte(a)))
		assert.Equal(t, time.Minute, time.Since(start))

		require.NoError(t, a.SetReadDeadline(time.Time{}))
		_, err := b.Write([]byte("x"))
		require.NoError(t, err)
		assert.NoError(t, readByte(a))
	})
}

func TestMemoryConnDeliversWhatWasWrittenBeforeClose(t *testing.T) {
	a, b := memoryPair()
	_, err := a.Write([]byte("last"))
	require.NoError(t, err)
	a.Close()

	got, err := io.ReadAll(b)
	require.NoError(t, err)
	assert.Equal(t, "last", string(got))
	_, err = b.Write(got)
	require.ErrorIs(t, err, syscall.EPIPE)
	assert.ErrorIs(t, readByte(a), net.ErrClosed)
}
