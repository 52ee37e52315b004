package apilb

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/base/observe"
	"rove/internal/mesh/wire"
)

// hello is as much as TLS reads of what is not TLS.
const hello = "hello"

// server returns a ready backend that answers a hello with its name, which is one letter, and then echoes.
func server(t *testing.T, name string) (b Backend, cutPath func()) {
	t.Helper()
	return backend(t, func(conn net.Conn) {
		_, _ = io.WriteString(conn, name)
		_, _ = io.Copy(conn, conn)
	})
}

// backend returns one that is ready, and that calls answer after each hello.
func backend(t *testing.T, answer func(net.Conn)) (b Backend, cutPath func()) {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go wire.Serve(t.Context(), l, func(conn net.Conn) {
		if string(Hello(conn)) == hello {
			answer(conn)
		}
	})
	life, cancel := context.WithCancel(t.Context())
	return Backend{Addr: wire.AddrPort(l.Addr()), Ready: true, Life: life}, cancel
}

type fixture struct {
	backends atomic.Pointer[[]Backend]
	changed  observe.Signal
}

func newFixture(backends ...Backend) *fixture {
	f := &fixture{}
	f.set(backends...)
	return f
}

func (f *fixture) set(backends ...Backend) {
	f.backends.Store(&backends)
	f.changed.Notify()
}

func (f *fixture) balancer() Balancer {
	return Balancer{Backends: func() []Backend { return *f.backends.Load() }, Inputs: []observe.Source{&f.changed}}
}

func (f *fixture) dial(t *testing.T) net.Conn {
	t.Helper()
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	_ = near.SetDeadline(time.Now().Add(30 * time.Second))
	go f.balancer().Relay(t.Context(), far)
	if _, err := io.WriteString(near, hello); err != nil {
		t.Fatal(err)
	}
	return near
}

// expect reads a letter, or "EOF".
func expect(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	got := make([]byte, 1)
	if _, err := conn.Read(got); err != nil {
		got = []byte(err.Error())
	}
	if string(got) != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func notReady(b Backend) Backend {
	b.Ready = false
	return b
}

func TestChoice(t *testing.T) {
	local, _ := server(t, "l")
	local.Local = true
	remote, _ := server(t, "r")
	unreachable := local
	unreachable.Addr = netip.AddrPortFrom(local.Addr.Addr(), 0)
	for range 10 { // the order is random
		expect(t, newFixture(remote, local).dial(t), "l")
		expect(t, newFixture(remote, notReady(local)).dial(t), "r")
		expect(t, newFixture(remote, unreachable).dial(t), "r")
	}
}

func TestAServerThatDoesNotAnswerCostsOnlyTime(t *testing.T) {
	good, _ := server(t, "g")
	for _, answer := range []func(net.Conn){func(net.Conn) {}, func(net.Conn) { <-t.Context().Done() }} {
		bad, _ := backend(t, answer)
		bad.Local = true
		expect(t, newFixture(good, bad).dial(t), "g")
	}
}

func TestAFallbackComesAfterThoseThatAreReady(t *testing.T) {
	ready, _ := server(t, "r")
	fallback, _ := server(t, "f")
	fallback.Ready, fallback.Fallback = false, true
	expect(t, newFixture(fallback, ready).dial(t), "r")
	expect(t, newFixture(fallback, notReady(ready)).dial(t), "f")
}

func TestOldKnowledgeDoesNotCutAFallbackThatAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gone := Backend{Ready: true, Life: context.Background()}
		fallback := Backend{Fallback: true, Life: t.Context()}
		f := newFixture(gone, fallback)
		life, cut := f.balancer().While(fallback)
		defer cut()
		time.Sleep(time.Minute)
		if life.Err() != nil {
			t.Fatal("it was cut")
		}
		f.set(gone, fallback)
		<-life.Done()
	})
}

func TestClientIsHeldUntilAServerIsReady(t *testing.T) {
	a, _ := server(t, "a")
	b, _ := server(t, "b")
	f := newFixture(notReady(a))
	conn := f.dial(t)
	if f.balancer().Ready() {
		t.Error("it is ready with no server")
	}
	f.set(notReady(a), b)
	expect(t, conn, "b")
}

func TestConnectionEndsWithItsPath(t *testing.T) {
	a, cutPath := server(t, "a")
	conn := newFixture(a).dial(t)
	expect(t, conn, "a")
	cutPath()
	expect(t, conn, "EOF")
}

func TestFailedServerIsLeftForAReadyOne(t *testing.T) {
	a, _ := server(t, "a")
	b, _ := server(t, "b")
	if outdone(a, []Backend{a, b}) || outdone(a, []Backend{notReady(a), notReady(b)}) {
		t.Error("it would be left for no gain")
	}
	f := newFixture(a)
	conn := f.dial(t)
	expect(t, conn, "a")
	failed := time.Now()
	f.set(notReady(a), b)
	expect(t, conn, "EOF")
	if took := time.Since(failed); took < 2*time.Second {
		t.Errorf("its requests had only %s to finish", took)
	}
}
