package wire

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"rove/internal/cluster/identity"
)

// listen serves on loopback until the test ends.
func listen(t *testing.T, handle func(net.Conn)) netip.AddrPort {
	t.Helper()
	listener, err := ListenAhead(t.Context(), "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go Serve(t.Context(), listener, handle)
	return AddrPort(listener.Addr())
}

// ending is a context in the moment after it has ended, when nothing that waits for it has been told.
type ending struct{ context.Context }

func (ending) Err() error { return context.Canceled }

func TestServeLeavesNoListenerOpen(t *testing.T) {
	listener, err := ListenAhead(t.Context(), "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	Serve(ending{t.Context()}, listener, func(net.Conn) {})
	if err := listener.Close(); !errors.Is(err, net.ErrClosed) {
		t.Errorf("it was still open: %v", err)
	}
}

func TestSpliceCarriesTheAnswerToAHalfClosedCaller(t *testing.T) {
	backend := listen(t, func(conn net.Conn) {
		question, _ := io.ReadAll(&Replayed{Conn: conn, Consumed: []byte("ear")})
		fmt.Fprint(conn, strings.ToUpper(string(question)))
	})
	front := listen(t, func(conn net.Conn) {
		if server, err := Connect(t.Context(), backend); err == nil {
			Splice(t.Context(), conn, server)
		}
	})
	conn, err := Connect(t.Context(), front)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "ly")
	_ = conn.(*net.TCPConn).CloseWrite()
	if answer, err := io.ReadAll(conn); string(answer) != "EARLY" {
		t.Errorf("got %q, %v", answer, err)
	}
}

func TestSpliceEndsWithItsContext(t *testing.T) {
	near, a := net.Pipe()
	b, _ := net.Pipe()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	Splice(ctx, a, b)
	if _, err := near.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestEndpointsLearnEachOthersKeys(t *testing.T) {
	serverKey, callerKey := identity.NewKey(), identity.NewKey()
	server, _ := NewEndpoint(serverKey, "one")
	at := listen(t, func(raw net.Conn) {
		if conn, err := server.Accept(t.Context(), raw); err == nil {
			binding, _ := conn.Binding()
			_ = Send(conn, fmt.Sprintf("%s %x", conn.Key.ID(), binding))
		}
	})
	caller, _ := NewEndpoint(callerKey, "one")
	conn, err := caller.Dial(t.Context(), OrSystem(nil), at)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	binding, _ := conn.Binding()
	if seen, err := Receive[string](conn, FromStranger); conn.Key.ID() != serverKey.ID() || seen != fmt.Sprintf("%s %x", callerKey.ID(), binding) {
		t.Errorf("the caller sees %s, and the server %s, %v", conn.Key.ID(), seen, err)
	}
	other, _ := NewEndpoint(callerKey, "two")
	if _, err := other.Dial(t.Context(), OrSystem(nil), at); err == nil || !strings.Contains(err.Error(), "no rove server answers") {
		t.Errorf("with another protocol: %v", err)
	}
}

func TestSystemResolvesLiterals(t *testing.T) {
	for target, want := range map[string]string{
		"10.0.0.1:6443": "[10.0.0.1:6443]", "[fe80::1%eth0]:6443": "[[fe80::1%eth0]:6443]", "10.0.0.1": "[]", "10.0.0.1:65536": "[]",
	} {
		if addrs, err := OrSystem(nil).Resolve(t.Context(), target); fmt.Sprint(addrs) != want || (err != nil) != (want == "[]") {
			t.Errorf("%s: got %v, %v", target, addrs, err)
		}
	}
}

func TestListenUnixReplacesAStaleSocket(t *testing.T) {
	path := filepath.Join(t.TempDir(), "socket")
	for range 2 {
		listener, err := ListenUnix("unix", path)
		if err != nil {
			t.Fatal(err)
		}
		listener.(*net.UnixListener).SetUnlinkOnClose(false)
		conn, err := Socket(path).Open(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		conn.Close()
		listener.Close()
	}
}
