package link

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"rove/internal/identity"
	"rove/internal/wire"
)

// lingering is a connection whose Close takes effect, and then does not return.
type lingering struct {
	net.Conn
	until context.Context
}

func (c lingering) Close() error {
	defer func() { <-c.until.Done() }()
	return c.Conn.Close()
}

// pair returns both ends of a link.
func pair(t *testing.T) (caller, server *Link) {
	t.Helper()
	ctx := t.Context()
	endpoint, err := wire.NewEndpoint(identity.NewKey(), ALPN)
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(err, listenErr); err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	end := func(outbound bool, connect func() (net.Conn, error), shake func(context.Context, net.Conn) (*wire.Conn, error)) (*Link, error) {
		raw, err := connect()
		if err != nil {
			return nil, err
		}
		conn, err := shake(ctx, lingering{raw, ctx})
		if err != nil {
			return nil, err
		}
		conn.Settle()
		return New(ctx, &Conn{Conn: conn}, outbound)
	}
	accepted := make(chan error)
	go func() {
		var err error
		server, err = end(false, listener.Accept, endpoint.Accept)
		accepted <- err
	}()
	caller, err = end(true, func() (net.Conn, error) { return net.Dial("tcp", listener.Addr().String()) }, endpoint.Call)
	if err := errors.Join(err, <-accepted); err != nil {
		t.Fatal(err)
	}
	return caller, server
}

func TestStreamsEndWithoutWaitingForTheConnectionToClose(t *testing.T) {
	caller, server := pair(t)
	opened, openErr := caller.Open(t.Context())
	accepted, acceptErr := server.Accept()
	if err := errors.Join(openErr, acceptErr); err != nil {
		t.Fatal(err)
	}
	ended := make(chan error, 2)
	for _, stream := range []net.Conn{opened, accepted} {
		go func() {
			_, err := stream.Read(make([]byte, 1))
			ended <- err
		}()
	}
	go caller.Close()
	for range 2 {
		select {
		case err := <-ended:
			if err == nil {
				t.Error("a stream that was never written to was read")
			}
		case <-time.After(20 * time.Second):
			t.Fatal("a reader is still waiting on a link that was closed")
		}
	}
	if caller.Life().Err() == nil || server.Life().Err() == nil {
		t.Error("a link outlives its streams")
	}
}

func TestHeartbeatsKeepAQuietLink(t *testing.T) {
	caller, server := pair(t)
	select {
	case <-caller.Life().Done():
		t.Fatal("a link that carried nothing was dropped")
	case <-time.After(silence + heartbeat):
	}
	if !caller.Answers() || !server.Answers() {
		t.Error("an end does not answer")
	}
}
