package integration_test

import (
	"context"
	"errors"
	"io"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/steady-http/steady"
	"github.com/steady-http/steady/httptestutil"
	"github.com/steady-http/steady/strategies"
)

type message = wrapperspb.BytesValue

const procedure = "/test.v1.Echo/Call"

func text(s string) *message { return wrapperspb.Bytes([]byte(s)) }

// An rpcWire is one of the protocols that connect-go speaks, over one of HTTP's.
type rpcWire struct {
	name    string
	config  httptestutil.Config
	options []connect.ClientOption
}

var (
	connectOnHTTP2 = rpcWire{"connect-http2", http2, nil}
	grpc           = rpcWire{"grpc", http2, []connect.ClientOption{connect.WithGRPC()}}
	duplexWires    = []rpcWire{connectOnHTTP2, grpc}
	allWires       = []rpcWire{
		connectOnHTTP2, grpc,
		{"connect-http1", http1, nil},
		{"grpc-web", http1, []connect.ClientOption{connect.WithGRPCWeb()}},
	}
)

func onWires(t *testing.T, wires []rpcWire, test func(*testing.T, rpcWire)) {
	t.Parallel()
	for _, wire := range wires {
		t.Run(wire.name, func(t *testing.T) {
			t.Parallel()
			test(t, wire)
		})
	}
}

func (w rpcWire) client(p *probe, server *httptestutil.Server, options ...connect.ClientOption) *connect.Client[message, message] {
	return connect.NewClient[message, message](p.client, server.URL+procedure, append(options, w.options...)...)
}

var sideEffectFree = connect.WithIdempotency(connect.IdempotencyNoSideEffects)

var unaryDigest = connect.NewUnaryHandler(procedure, func(_ context.Context, req *connect.Request[message]) (*connect.Response[message], error) {
	resp := connect.NewResponse(text(digest(req.Msg.GetValue())))
	resp.Trailer().Set("Served-By", "digest")
	return resp, nil
}, sideEffectFree)

var bidiEcho = connect.NewBidiStreamHandler(procedure, func(_ context.Context, stream *connect.BidiStream[message, message]) error {
	stream.ResponseTrailer().Set("Served-By", "echo")
	for {
		received, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return stream.Send(text("bye"))
		}
		if err == nil {
			err = stream.Send(received)
		}
		if err != nil {
			return err
		}
	}
})

func TestConnectUnaryIsRetriedOnlyWhenAllowed(t *testing.T) {
	onWires(t, allWires, func(t *testing.T, wire rpcWire) {
		server, content := serve(t, wire.config, unavailable()), noise(1, 2<<20)
		call := func(p *probe) (*connect.Response[message], error) {
			return wire.client(p, server).CallUnary(testContext(t), connect.NewRequest(wrapperspb.Bytes(content)))
		}

		_, err := call(newProbe(t, reaching(t, server)))
		assert.Equal(t, connect.CodeUnavailable, connect.CodeOf(err))
		assert.Len(t, server.Requests(), 1)

		// connect-go's GetBody rewinds the one reader that the refused attempts may still be sending.
		server.Script(refuseUnread, refuseUnread, unaryDigest)
		resp, err := call(newProbe(t, reaching(t, server), bodyLayers, func(o *steady.Options) {
			o.Retry.Writes, o.Retry.Delay, o.Retry.MaxRetries = steady.WritesAlways, 0, 10
			o.Hedge.Delay = time.Nanosecond
		}))
		require.NoError(t, err)
		assert.Equal(t, digest(content), string(resp.Msg.GetValue()))
		assert.Equal(t, "digest", resp.Trailer().Get("Served-By"))
	})
}

func TestConnectGetIsRetriedByDefault(t *testing.T) {
	t.Parallel()
	server := serve(t, http2, unavailable(), unaryDigest)
	client := connectOnHTTP2.client(newProbe(t, reaching(t, server)), server, connect.WithHTTPGet(), sideEffectFree)

	resp, err := client.CallUnary(testContext(t), connect.NewRequest(text("hello")))
	require.NoError(t, err)
	assert.Equal(t, digest([]byte("hello")), string(resp.Msg.GetValue()))
	assert.Len(t, server.Requests(), 2)
}

func TestConnectCodesCountForTheBreakerOnlyAsHTTPStatuses(t *testing.T) {
	onWires(t, duplexWires, func(t *testing.T, wire rpcWire) {
		server := serve(t, wire.config, connect.NewUnaryHandler(procedure, func(context.Context, *connect.Request[message]) (*connect.Response[message], error) {
			return nil, connect.NewError(connect.CodeUnavailable, errors.New("draining"))
		}))
		p := newProbe(t, reaching(t, server))

		_, err := wire.client(p, server).CallUnary(testContext(t), connect.NewRequest(text("hello")))
		assert.EqualError(t, err, "unavailable: draining")
		assert.Equal(t, map[string]int{connectOnHTTP2.name: 1, grpc.name: 0}[wire.name], p.failures())
	})
}

func TestConnectKeepsOurErrors(t *testing.T) {
	onWires(t, allWires, func(t *testing.T, wire rpcWire) {
		server := serve(t, wire.config, httptestutil.Hang())
		client := wire.client(newProbe(t, reaching(t, server), openingAfter(1), func(o *steady.Options) { o.AttemptTimeout = brief }), server)

		_, err := client.CallUnary(testContext(t), connect.NewRequest(text("hello")))
		assert.ErrorIs(t, err, steady.ErrAttemptTimeout)
		assert.Equal(t, connect.CodeDeadlineExceeded, connect.CodeOf(err))

		_, err = client.CallUnary(testContext(t), connect.NewRequest(text("hello")))
		assert.ErrorIs(t, err, steady.ErrCircuitOpen)
		assert.Equal(t, connect.CodeUnavailable, connect.CodeOf(err))

		stream := client.CallClientStream(testContext(t))
		assert.ErrorIs(t, stream.Send(text("hello")), io.EOF, "a refusal closes the pipe that Send writes to")
		_, err = stream.CloseAndReceive()
		assert.ErrorIs(t, err, steady.ErrCircuitOpen)
	})
}

func TestConnectServerStreamOutlivesTheTimeouts(t *testing.T) {
	onWires(t, allWires, func(t *testing.T, wire rpcWire) {
		heard := make(chan struct{})
		server := serve(t, wire.config, connect.NewServerStreamHandler(procedure, func(ctx context.Context, _ *connect.Request[message], stream *connect.ServerStream[message]) error {
			if err := stream.Send(text("first")); err != nil {
				return err
			}
			select {
			case <-heard:
			case <-ctx.Done():
			}
			outlastTimeouts()
			return errors.Join(stream.Send(text("second")), connect.NewError(connect.CodeAborted, errors.New("enough")))
		}))
		p := newProbe(t, reaching(t, server), bodyLayers, ampleTimeouts)

		stream, err := wire.client(p, server).CallServerStream(testContext(t), connect.NewRequest(text("")))
		require.NoError(t, err)
		defer stream.Close()
		require.True(t, stream.Receive(), stream.Err())
		close(heard)
		require.True(t, stream.Receive(), stream.Err())
		assert.Equal(t, "second", string(stream.Msg().GetValue()))
		assert.False(t, stream.Receive())
		assert.Equal(t, connect.CodeAborted, connect.CodeOf(stream.Err()))
	})
}

var joinMessages = connect.NewClientStreamHandler(procedure, func(_ context.Context, stream *connect.ClientStream[message]) (*connect.Response[message], error) {
	var all []byte
	for stream.Receive() {
		all = append(all, stream.Msg().GetValue()...)
	}
	return connect.NewResponse(wrapperspb.Bytes(all)), stream.Err()
})

func TestConnectClientStreamLivesWhileItSends(t *testing.T) {
	onWires(t, allWires, func(t *testing.T, wire rpcWire) {
		server := serve(t, wire.config, joinMessages)
		p := newProbe(t, reaching(t, server), bodyLayers, func(o *steady.Options) { o.AttemptTimeout = ample })

		stream := wire.client(p, server).CallClientStream(testContext(t))
		for range 11 {
			require.NoError(t, stream.Send(text("x")))
			time.Sleep(ample / 10)
		}
		resp, err := stream.CloseAndReceive()
		require.NoError(t, err)
		assert.Len(t, resp.Msg.GetValue(), 11)
	})
}

func TestConnectClientStreamThatFallsSilentIsNotTheHostsFault(t *testing.T) {
	onWires(t, allWires, func(t *testing.T, wire rpcWire) {
		server := serve(t, wire.config, joinMessages)
		p := newProbe(t, reaching(t, server), func(o *steady.Options) { o.AttemptTimeout = ample })

		stream := wire.client(p, server).CallClientStream(testContext(t))
		require.NoError(t, stream.Send(text("x")))
		eventually(t, "the attempt times out", func() bool { return len(p.seen(strategies.EventDone)) == 1 })
		_, err := stream.CloseAndReceive()
		assert.ErrorIs(t, err, steady.ErrAttemptTimeout)
		assert.Zero(t, p.failures())
	})
}

func exchange(t *testing.T, stream *connect.BidiStreamForClient[message, message], word string) {
	t.Helper()
	require.NoError(t, stream.Send(text(word)))
	echoed, err := stream.Receive()
	require.NoError(t, err)
	assert.Equal(t, word, string(echoed.GetValue()))
}

func TestConnectBidiOutlivesTheTimeoutsAndHalfCloses(t *testing.T) {
	onWires(t, duplexWires, func(t *testing.T, wire rpcWire) {
		server := serve(t, wire.config, bidiEcho)
		stream := wire.client(newProbe(t, reaching(t, server), bodyLayers, ampleTimeouts), server).CallBidiStream(testContext(t))

		exchange(t, stream, "first")
		outlastTimeouts()
		exchange(t, stream, "second")
		require.NoError(t, stream.CloseRequest())
		last, err := stream.Receive()
		require.NoError(t, err)
		assert.Equal(t, "bye", string(last.GetValue()))
		_, err = stream.Receive()
		assert.ErrorIs(t, err, io.EOF)
		assert.Equal(t, "echo", stream.ResponseTrailer().Get("Served-By"))
		assert.NoError(t, stream.CloseResponse())
	})
}

func TestConnectBidiEndsBothWays(t *testing.T) {
	onWires(t, duplexWires, func(t *testing.T, wire rpcWire) {
		server := serve(t, wire.config, bidiEcho)
		client := wire.client(newProbe(t, reaching(t, server), func(o *steady.Options) { o.StreamIdleTimeout = ample }), server)

		idle := client.CallBidiStream(testContext(t))
		defer idle.CloseResponse() //nolint:errcheck // it has failed by then
		exchange(t, idle, "first")
		_, err := idle.Receive()
		assert.ErrorIs(t, err, steady.ErrBodyIdleTimeout)
		assert.Equal(t, connect.CodeDeadlineExceeded, connect.CodeOf(err))
		assert.Error(t, idle.Send(text("late")))

		ctx, cancel := context.WithCancel(testContext(t))
		cancelled := client.CallBidiStream(ctx)
		defer cancelled.CloseResponse() //nolint:errcheck // as above
		exchange(t, cancelled, "first")
		time.AfterFunc(brief, cancel)
		_, err = cancelled.Receive()
		assert.Equal(t, connect.CodeCanceled, connect.CodeOf(err), err)
	})
}
