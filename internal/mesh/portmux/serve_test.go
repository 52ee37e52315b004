package portmux

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"testing"
	"time"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, m *Mux) (dial func() net.Conn) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go m.Serve(t.Context(), l)
	return func() net.Conn {
		conn, err := net.Dial("tcp", l.Addr().String())
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(30*time.Second)))
		return conn
	}
}

func TestConnectionsAreSortedByTheirHello(t *testing.T) {
	var m Mux
	taken := make(chan string, 1)
	m.Handle("rove-link", func(_ context.Context, conn net.Conn, _ func()) {
		hello, _ := Peek(conn) // which it can read again
		taken <- "link " + hello.ServerName
	})
	m.HandleAPI(func(_ context.Context, call Call) { taken <- "API " + call.ServerName })
	dial := serve(t, &m)
	for _, row := range []struct {
		protocols []string
		want      string
	}{
		{[]string{"rove-link"}, "link a.example"},
		{[]string{"h2"}, "API a.example"},
		{[]string{"rove-link", "h2"}, "API a.example"},
		{nil, "API a.example"},
	} {
		_ = tls.Client(dial(), &tls.Config{ServerName: "a.example", NextProtos: row.protocols}).Handshake() // which is cut off
		select {
		case got := <-taken:
			if got != row.want {
				t.Errorf("%s: got %s", row.protocols, got)
			}
		default:
			t.Errorf("%s: nobody took it", row.protocols)
		}
	}
}

func TestHealthCheckReachesNobody(t *testing.T) {
	var m Mux
	m.HandleAPI(func(_ context.Context, call Call) { fmt.Fprint(call.Conn, "the API") })
	conn := serve(t, &m)()
	must(t, conn.(*net.TCPConn).CloseWrite())
	if got, err := io.ReadAll(conn); len(got) > 0 || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestHandedOverConnectionIsWhole(t *testing.T) {
	dir, err := os.MkdirTemp("", "rove") // short enough for a socket
	must(t, err)
	defer os.RemoveAll(dir)
	path := dir + "/api.sock"
	api, err := Listen(path, &net.TCPAddr{Port: 6443})
	must(t, err)
	defer api.Close()
	defer time.AfterFunc(30*time.Second, func() { api.Close() }).Stop()

	// A caller that brings no connection must not end Accept.
	stray, err := net.Dial("unixpacket", path)
	must(t, err)
	defer stray.Close()
	fmt.Fprint(stray, "nothing")

	var m Mux
	given := make(chan error, 1)
	m.HandleAPI(func(_ context.Context, call Call) { given <- Give(path, call.Conn, call.Consumed) })
	client := serve(t, &m)()
	fmt.Fprint(client, "GET / HTTP/1.1")
	conn, err := api.Accept()
	must(t, err)
	defer conn.Close()
	must(t, <-given)

	fmt.Fprint(client, " and the rest")
	must(t, client.(*net.TCPConn).CloseWrite())
	if got, err := io.ReadAll(conn); string(got) != "GET / HTTP/1.1 and the rest" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	if conn.RemoteAddr().String() != client.LocalAddr().String() {
		t.Errorf("it seems to come from %s", conn.RemoteAddr())
	}
}
