package datapath

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"regexp"
	"testing"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/mesh/wire"
)

// hello is as much as TLS reads of what is not TLS.
const hello = "hello"

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T, at string) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", at)
	must(t, err)
	return l
}

func freePort(t *testing.T) netip.AddrPort {
	t.Helper()
	l := listen(t, "127.0.0.1:0")
	defer l.Close()
	return wire.AddrPort(l.Addr())
}

func echoAt(t *testing.T, at netip.AddrPort) {
	t.Helper()
	go wire.Serve(t.Context(), listen(t, at.String()), func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
}

type rig struct {
	*testing.T
	dir  Dir
	plan Plan
}

func newRig(t *testing.T, servers ...Server) *rig {
	r := &rig{t, Dir(t.TempDir()), Plan{Listen: freePort(t), Servers: servers}}
	must(t, fsutil.Save(r.dir.plan(), r.plan))
	return r
}

// start starts what stands for a process, and returns once that listens.
func (r *rig) start() (ended <-chan error) {
	listening, result := make(chan struct{}), make(chan error, 1)
	go func() { result <- r.dir.serve(func() { close(listening) }) }()
	select {
	case <-listening:
	case err := <-result:
		r.Fatal(err)
	}
	for !fsutil.Exists(r.dir.socket()) {
		time.Sleep(time.Millisecond)
	}
	return result
}

// succeed starts a process once the last one listens for its heir. Its socket is there a moment sooner, and a call
// would be taken for the heir's.
func (r *rig) succeed() (ended <-chan error) {
	listening := regexp.MustCompile(`(?m) 00010000 .* ` + regexp.QuoteMeta(r.dir.socket()) + `$`)
	must(r.T, observe.Poll(r.Context(), func(context.Context) error {
		sockets, err := os.ReadFile("/proc/net/unix")
		if err == nil && !listening.Match(sockets) {
			return errors.New("not yet")
		}
		return err
	}))
	return r.start()
}

func (r *rig) dial(said string) net.Conn {
	r.Helper()
	conn, err := net.Dial("tcp", r.plan.Listen.String())
	must(r.T, err)
	r.Cleanup(func() { conn.Close() })
	_, err = io.WriteString(conn, said)
	must(r.T, err, conn.SetDeadline(time.Now().Add(time.Minute)))
	return conn
}

func (r *rig) expect(conn net.Conn, want []byte) {
	r.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, want) {
		r.Fatalf("the echo of %d bytes differs: %v", len(want), err)
	}
}

func TestATransferGoesOnThroughHandovers(t *testing.T) {
	server := freePort(t)
	echoAt(t, server)
	r := newRig(t, Server{Addr: server})
	last := r.start()
	conn := r.dial(hello)
	r.expect(conn, []byte(hello))
	chunk := make([]byte, 32<<10)
	for range 2 {
		next := r.succeed()
		for len(last) == 0 {
			rand.Read(chunk)
			_, err := conn.Write(chunk)
			must(t, err)
			r.expect(conn, chunk)
			fresh := r.dial(hello)
			r.expect(fresh, []byte(hello))
			fresh.Close()
			time.Sleep(time.Millisecond)
		}
		must(t, <-last)
		last = next
	}
	_, err := io.WriteString(conn, "last")
	must(t, err)
	r.expect(conn, []byte("last"))
	must(t, r.dir.End(t.Context()), <-last)
}

func TestCallsThatWaitAreHandedOver(t *testing.T) {
	server := freePort(t)
	r := newRig(t, Server{Addr: server})
	first := r.start()
	held, halfSaid, silent := r.dial(hello), r.dial(hello[:2]), r.dial("")
	second := r.succeed()
	must(t, <-first)

	echoAt(t, server)
	for conn, rest := range map[net.Conn]string{held: "", halfSaid: hello[2:], silent: hello} {
		_, err := io.WriteString(conn, rest)
		must(t, err)
		r.expect(conn, []byte(hello))
	}
	must(t, r.dir.End(t.Context()), <-second)
}

func TestAPathEndsOnlyOnWordOfItsDeath(t *testing.T) {
	addr := netip.MustParseAddrPort("10.0.0.1:6443")
	plan := func(writer string, link int64) Plan {
		return Plan{Writer: writer, Servers: []Server{{Addr: addr, Link: link}}}
	}
	for name, row := range map[string]struct {
		before, next Plan
		ends         bool
	}{
		"no news":                 {plan("a", 1), plan("a", 1), false},
		"the link dies":           {plan("a", 1), plan("a", 0), true},
		"it is made again":        {plan("a", 1), plan("a", 2), true},
		"rove starts again":       {plan("a", 1), plan("b", 0), false},
		"it has its first link":   {plan("b", 0), plan("b", 2), false},
		"the server is elsewhere": {plan("a", 1), Plan{Writer: "b"}, true},
	} {
		var p paths
		p.follow(row.before)
		life := p.all()[0].Life
		p.follow(row.next)
		if ended := life.Err() != nil; ended != row.ends {
			t.Errorf("%s: ended is %t", name, ended)
		}
	}
}
