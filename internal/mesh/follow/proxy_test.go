package follow

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster/pki"
	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func listen() net.Listener { return must(net.Listen("tcp", "127.0.0.1:0")) }

// server greets, and tells any other caller its name.
type server struct {
	target string
	frozen atomic.Bool
	stop   context.CancelFunc
	called atomic.Int32
}

func startServer(t *testing.T, ca pki.CA, name string, others ...string) *server {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	certificate, _ := pem.Decode(must(ca.Issue(pki.Leaf{Name: "api", Hosts: []string{apiName}}, &key.PublicKey, time.Now())))
	config := &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate.Bytes}, PrivateKey: key}}, NextProtos: []string{remote.ALPN}}
	l := listen()
	ctx, stop := context.WithCancel(t.Context())
	s := &server{target: l.Addr().String(), stop: stop}
	var mux wire.Mux[wire.None]
	Greet(&mux, func() Greeting {
		if s.frozen.Load() {
			<-ctx.Done()
		}
		return Greeting{Server: name, Serving: true, Targets: others}
	})
	go wire.Serve(ctx, l, func(raw net.Conn) {
		defer context.AfterFunc(ctx, func() { raw.Close() })()
		conn := tls.Server(raw, config)
		switch {
		case conn.Handshake() != nil:
		case conn.ConnectionState().NegotiatedProtocol == remote.ALPN:
			mux.Serve(ctx, wire.None{}, conn)
		default:
			s.called.Add(1)
			_, _ = io.WriteString(conn, name)
			<-ctx.Done()
		}
	})
	return s
}

type proxy string

func (p proxy) Open(context.Context) (net.Conn, error) { return net.Dial("tcp", string(p)) }

func startProxy(t *testing.T, ca pki.CA, memory string, nearby *observe.Value[[]string]) proxy {
	l := listen()
	p := &Proxy{CA: ca.Certificate.PEM(), Memory: memory, Idle: time.Hour, Nearby: func(_ context.Context, found func(string)) {
		for _, target := range nearby.Get() {
			found(target)
		}
	}}
	go p.Serve(t.Context(), l) //nolint:errcheck // the calls would fail
	return proxy(l.Addr().String())
}

// call returns a connection through the proxy, which has to lead to the server with this name.
func (p proxy) call(t *testing.T, want string) net.Conn {
	t.Helper()
	conn := must(tls.Dial("tcp", string(p), &tls.Config{InsecureSkipVerify: true}))
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	name := make([]byte, 2)
	if _, err := io.ReadFull(conn, name); err != nil || string(name) != want {
		t.Fatalf("it leads to %q, want %s: %v", name, want, err)
	}
	return conn
}

func TestProxyFollows(t *testing.T) {
	ca, otherCA := must(pki.NewCA("ours")), must(pki.NewCA("theirs"))
	impostor := startServer(t, otherCA, "xx")
	s2 := startServer(t, ca, "s2")
	s1 := startServer(t, ca, "s1", s2.target)
	var nearby observe.Value[[]string]
	nearby.Set([]string{impostor.target})
	memory := filepath.Join(t.TempDir(), "servers.json")
	p := startProxy(t, ca, memory, &nearby)

	if _, err := Await.Call(t.Context(), p, Request{CA: otherCA.Certificate.PEM()}); err == nil || !strings.Contains(err.Error(), "another cluster's") {
		t.Errorf("asked for another cluster, it says %v", err)
	}
	if route, err := Await.Call(t.Context(), p, Request{CA: ca.Certificate.PEM(), Targets: []string{impostor.target}, Within: time.Second}); err == nil {
		t.Fatalf("it leads to %+v", route)
	}
	must(Await.Call(t.Context(), p, Request{CA: ca.Certificate.PEM(), Targets: []string{s1.target}, Within: time.Minute}))
	watch := p.call(t, "s1")

	// It has learnt of the second server from the first.
	s1.frozen.Store(true)
	if _, err := watch.Read(make([]byte, 1)); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("a connection to a frozen server hangs")
	}
	s1.stop()
	p.call(t, "s2")
	startProxy(t, ca, memory, &nearby).call(t, "s2")

	// A client that calls while every server is moving waits.
	s2.stop()
	for ctx := t.Context(); errorOf(Await.Call(ctx, p, Request{CA: ca.Certificate.PEM()})) == nil; {
		time.Sleep(10 * time.Millisecond)
	}
	nearby.Set([]string{impostor.target, startServer(t, ca, "s3").target})
	p.call(t, "s3")
	if impostor.called.Load() != 0 {
		t.Error("a client was passed to the impostor")
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestAnIdleProxyExits(t *testing.T) {
	p := Proxy{CA: must(pki.NewCA("ours")).Certificate.PEM(), Idle: 10 * time.Millisecond, Nearby: func(context.Context, func(string)) {}}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if err := p.Serve(ctx, listen()); err != nil || ctx.Err() != nil {
		t.Fatalf("it ran until it was ended: %v", err)
	}
}
