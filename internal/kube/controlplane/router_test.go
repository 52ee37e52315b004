package controlplane

import (
	"context"
	"io"
	"net"
	"path/filepath"
	"testing"
	"time"

	"rove/internal/base/observe"
	"rove/internal/kube/credentials"
	"rove/internal/mesh/portmux"
	"rove/internal/mesh/wire"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// answerAs replies with a name and the client's whole greeting.
func answerAs(name string, conn net.Conn) {
	greeting := make([]byte, len("hello"))
	_, _ = io.ReadFull(conn, greeting)
	_, _ = conn.Write(append([]byte(name+": "), greeting...))
}

// route returns the answer to a client whose greeting has been read in part.
func route(t *testing.T, r Router, serverName string) string {
	listener := must(net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	defer listener.Close()
	client := must(net.Dial("tcp", listener.Addr().String()))
	defer client.Close()
	_ = client.SetDeadline(time.Now().Add(30 * time.Second))
	must(client.Write([]byte("lo")))
	conn := must(listener.AcceptTCP())
	r.Route(t.Context(), portmux.Call{Conn: conn, Consumed: []byte("hel"), ServerName: serverName})
	conn.Close()
	answer, _ := io.ReadAll(client) // one that nobody took is reset
	return string(answer)
}

func TestRouter(t *testing.T) {
	for _, row := range []struct {
		name, serverName string
		serving, listens bool
		want             string
		servingAfter     bool
	}{
		{"ready", "", true, true, "own: hello", true},
		{"starting", "", false, true, "other: hello", false},
		{"just died", "", true, false, "other: hello", false},
		{"probe", credentials.ProbeName, false, true, "own: hello", false},
		{"loopback", credentials.LoopbackName, false, true, "own: hello", false},
		{"probe of a dead one", credentials.ProbeName, false, false, "", false},
	} {
		t.Run(row.name, func(t *testing.T) {
			r := Router{Socket: filepath.Join(t.TempDir(), "s"), Serving: &observe.Value[bool]{}, Relay: func(_ context.Context, conn net.Conn) { answerAs("other", conn) }}
			r.Serving.Set(row.serving)
			if row.listens {
				own := must(portmux.Listen(r.Socket, &net.TCPAddr{}))
				go wire.Serve(t.Context(), own, func(conn net.Conn) { answerAs("own", conn) })
			}
			if got := route(t, r, row.serverName); got != row.want || r.Serving.Get() != row.servingAfter {
				t.Errorf("got %q and serving %t, want %q and %t", got, r.Serving.Get(), row.want, row.servingAfter)
			}
		})
	}
}
