package link

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"rove/internal/cluster/identity"
	"rove/internal/mesh/wire"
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

// conns returns both ends of a connection.
func conns(t *testing.T) (caller, server *Conn) {
	t.Helper()
	ctx := t.Context()
	endpoint, err := wire.NewEndpoint(identity.NewKey(), ALPN)
	listener, listenErr := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(err, listenErr); err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	end := func(connect func() (net.Conn, error), shake func(context.Context, net.Conn) (*wire.Conn, error)) (*Conn, error) {
		raw, err := connect()
		if err != nil {
			return nil, err
		}
		conn, err := shake(ctx, lingering{raw, ctx})
		if err != nil {
			return nil, err
		}
		conn.Settle()
		t.Cleanup(func() { raw.Close() })
		return &Conn{Conn: conn}, nil
	}
	accepted := make(chan error)
	go func() {
		var err error
		server, err = end(listener.Accept, endpoint.Accept)
		accepted <- err
	}()
	caller, err = end(func() (net.Conn, error) { return net.Dial("tcp", listener.Addr().String()) }, endpoint.Call)
	if err := errors.Join(err, <-accepted); err != nil {
		t.Fatal(err)
	}
	return caller, server
}

// pair returns both ends of a link.
func pair(t *testing.T) (caller, server *Link) {
	t.Helper()
	near, far := conns(t)
	caller, callErr := New(t.Context(), near, true)
	server, serveErr := New(t.Context(), far, false)
	if err := errors.Join(callErr, serveErr); err != nil {
		t.Fatal(err)
	}
	return caller, server
}

func streamOn(t *testing.T, caller, server *Link) (opened, accepted net.Conn) {
	t.Helper()
	opened, openErr := caller.Open(t.Context())
	accepted, acceptErr := server.Accept()
	if err := errors.Join(openErr, acceptErr); err != nil {
		t.Fatal(err)
	}
	return opened, accepted
}

func TestStreamsEndWithoutWaitingForTheConnectionToClose(t *testing.T) {
	caller, server := pair(t)
	opened, accepted := streamOn(t, caller, server)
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
	case <-time.After(LeastPatience + heartbeat):
	}
	if !caller.Answers() || !server.Answers() {
		t.Error("an end does not answer")
	}
}

func TestAClosedStreamDeliversItsLastWordsAndFreesItsPeer(t *testing.T) {
	caller, server := pair(t)
	opened, accepted := streamOn(t, caller, server)
	if err := accepted.SetDeadline(time.Now().Add(20 * time.Second)); err != nil {
		t.Fatal(err)
	}
	if _, err := opened.Write([]byte("last words")); err != nil {
		t.Fatal(err)
	}
	opened.Close()
	if _, err := accepted.Write(make([]byte, 4<<20)); err == nil || os.IsTimeout(err) {
		t.Errorf("a write of more than a window to a closed stream ended with: %v", err)
	}
	if said, err := io.ReadAll(accepted); string(said) != "last words" || err != nil {
		t.Errorf("read %q, %v", said, err)
	}
}

// The peer answers the heartbeat that began the link, but only after it was asked whether it is there, and then no more.
func TestALateHeartbeatIsNoAnswer(t *testing.T) {
	near, far := conns(t)
	l, err := New(t.Context(), near, true)
	if err != nil {
		t.Fatal(err)
	}
	ping := make([]byte, 12)
	if _, err := io.ReadFull(far, ping); err != nil {
		t.Fatal(err)
	}
	const flagsAt, ack = 3, 2
	ping[flagsAt] = ack
	time.AfterFunc(100*time.Millisecond, func() { _, _ = far.Write(ping) })
	if l.Answers() {
		t.Error("a peer that has gone was taken to be there")
	}
}

func TestPatienceFollowsTheRoundTrip(t *testing.T) {
	for roundTrip, want := range map[time.Duration]time.Duration{
		0: 3 * time.Second, 100 * time.Millisecond: 3 * time.Second, time.Second: 10 * time.Second, time.Minute: 40 * time.Second,
	} {
		if got := patienceFor(roundTrip); got != want {
			t.Errorf("for %s: got %s, want %s", roundTrip, got, want)
		}
	}
}
