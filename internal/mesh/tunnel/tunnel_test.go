package tunnel

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/host/nodeip"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/wire"
)

func TestOwners(t *testing.T) {
	entry := func(name, pods, address string) (e addrbook.Entry) {
		e.Member = cluster.Member{Name: name, PodRanges: []netip.Prefix{netip.MustParsePrefix(pods)}}
		e.Address = netip.MustParseAddr(address)
		e.Node = &cluster.NodeSpec{}
		return e
	}
	entries := []addrbook.Entry{
		entry("podless", "10.42.0.0/24", "10.1.0.1"), entry("misnumbered", "10.42.1.0/24", "10.42.2.7"), entry("a", "10.42.2.0/24", "192.168.1.2"),
		entry("b", "10.42.3.0/24", "192.168.1.2"), entry("c", "10.42.4.0/24", "10.1.0.4"), entry("offline", "10.42.5.0/24", "192.0.0.42"),
	}
	entries[0].Node = nil
	for host, want := range map[string]string{
		"a": "[a]", "10.42.2.7": "[a]", "10.1.0.4": "[c]", "192.168.1.2": "[a b]", "podless": "[]", "10.1.0.1": "[]", "192.0.0.42": "[]", "elsewhere": "[]",
	} {
		var names []string
		for _, e := range owners(host+":80", entries) {
			names = append(names, e.Name)
		}
		if got := fmt.Sprint(names); got != want {
			t.Errorf("%s: got %s, want %s", host, got, want)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t *testing.T, handle func(net.Conn)) netip.AddrPort {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go wire.Serve(t.Context(), l, handle)
	return wire.AddrPort(l.Addr())
}

// silent sends no beacons.
type silent struct{ *net.UDPConn }

func (silent) WriteToUDPAddrPort(p []byte, _ netip.AddrPort) (int, error) { return len(p), nil }

func start(t *testing.T, n clustertest.Node, seeds ...string) (m *mesh.Mesh, stop func()) {
	t.Helper()
	book, err := addrbook.New(n.Self, n.Membership, addrbook.Stored{})
	must(t, err)
	must(t, book.Publish(addrbook.NodeInfo{Node: &cluster.NodeSpec{}, Seeds: seeds}))
	beacons, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	t.Cleanup(func() { beacons.Close() })
	m, err = mesh.New(mesh.Options{
		Self: n.Self, Book: book, Beacons: silent{beacons}, BeaconKey: n.Membership.Trust.BeaconKey,
		Network: &observe.Value[nodeip.Snapshot]{}, Evidence: &observe.Value[[]netip.Addr]{}, Serving: &observe.Value[bool]{},
		Expel: func(error) {}, Conditions: &health.Conditions{}, Log: slog.New(slog.DiscardHandler),
	})
	must(t, err)
	Offer(m)
	ctx, stop := context.WithCancel(t.Context())
	go m.Run(ctx)
	return m, stop
}

// connect returns all that the API server would read in answer to a CONNECT.
func connect(t *testing.T, m *mesh.Mesh, target string) string {
	t.Helper()
	near, far := net.Pipe()
	defer near.Close()
	must(t, near.SetDeadline(time.Now().Add(30*time.Second)))
	go func() {
		defer far.Close()
		Connect(t.Context(), m, far, false)
	}()
	fmt.Fprintf(near, "CONNECT %s HTTP/1.1\r\nHost: %[1]s\r\n\r\n", target)
	answer, err := io.ReadAll(near)
	must(t, err)
	return string(answer)
}

func linkedPair(ctx context.Context, t *testing.T) (server, agent *mesh.Mesh, stopAgent func()) {
	t.Helper()
	c := clustertest.New(t)
	server, _ = start(t, c.Add("s1", cluster.Server))
	api := listen(t, func(conn net.Conn) { server.Accept(t.Context(), conn, func() {}) })
	agent, stopAgent = start(t, c.Add("a1", cluster.Agent), api.String())
	linked := func() bool {
		return server.Reaches(agent.Self.Key.ID()) && len(server.Book.Entries()) == 2 && len(agent.Servers()) == 1
	}
	must(t, observe.Until(ctx, linked, server, server.Book, agent))
	return server, agent, stopAgent
}

func TestAResumableConnectionLosesNothingWithItsLinks(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	server, agent, _ := linkedPair(ctx, t)
	echo := listen(t, func(conn net.Conn) { _, _ = io.Copy(conn, conn) })
	first, _ := server.To(agent.Self.Key.ID())
	carry, err := dialResumable(ctx, ctx, server, first.Link, fmt.Sprint("a1:", echo.Port()))
	must(t, err)
	conn, err := wire.Connect(ctx, listen(t, carry))
	must(t, err)
	defer conn.Close()
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))

	const cuts, between = 6, 3 << 20
	sent := make([]byte, cuts*between)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = conn.Write(sent)
	}()
	got := make([]byte, between)
	for cut := range cuts {
		for _, l := range []*mesh.Mesh{server, agent}[cut%2].Links() {
			l.Close()
		}
		if _, err := io.ReadFull(conn, got); err != nil || !bytes.Equal(got, sent[cut*between:][:between]) {
			t.Fatalf("after cut %d, the echo differs: %v", cut, err)
		}
	}
	must(t, conn.(*net.TCPConn).CloseWrite())
	if rest, err := io.ReadAll(conn); len(rest) > 0 || err != nil {
		t.Errorf("it ends with %d more bytes, and %v", len(rest), err)
	}
}

func TestTunnel(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	server, agent, stopAgent := linkedPair(ctx, t)

	kubelet := listen(t, func(conn net.Conn) { fmt.Fprint(conn, "the kubelet") })
	on := func(node string) string { return fmt.Sprint(node, ":", kubelet.Port()) }
	for _, node := range []string{"s1", "a1"} {
		if got := connect(t, server, on(node)); got != "HTTP/1.1 200 OK\r\n\r\nthe kubelet" {
			t.Errorf("%s: got %q", node, got)
		}
	}

	toAgent, _ := server.To(agent.Self.Key.ID())
	if _, _, err := dialMethod.Stream(ctx, toAgent, kubelet.String()); !strings.Contains(fmt.Sprint(err), "the tunnel leads only") {
		t.Errorf("to an address that is not the node's: %v", err)
	}
	if _, _, err := dialMethod.Stream(ctx, agent.Servers()[0], on("s1")); !strings.Contains(fmt.Sprint(err), "the tunnel leads only") {
		t.Errorf("from an agent: %v", err)
	}

	stopAgent()
	must(t, observe.Until(ctx, func() bool { return !server.Reaches(agent.Self.Key.ID()) }, server))
	if got := connect(t, server, on("a1")); got != "HTTP/1.1 502 \"the node a1 has no link to this server\"\r\n\r\n" {
		t.Errorf("got %q", got)
	}
}
