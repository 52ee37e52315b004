package router

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"rove/internal/base/observe"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/wire"
	"rove/internal/mesh/wireguard/frame"
	"rove/internal/mesh/wireguard/pathfinder"
	"rove/internal/mesh/wireguard/plan"
)

// node is a router with no UDP, which would need root. A plain socket is in WireGuard's place.
type node struct {
	*router
	id        identity.ID
	key       wgtypes.Key
	wireGuard *net.UDPConn
	tcp       []netip.AddrPort
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newNode(t *testing.T, id identity.ID) *node {
	wireGuard, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	n := &node{router: newRouter(id, nil), id: id, key: wgtypes.Key{1: id[0]}, wireGuard: wireGuard}
	t.Cleanup(func() {
		must(t, n.follow(plan.Plan{Self: id}))
		n.streams.closeAll()
		wireGuard.Close()
	})
	go func() {
		for observe.Sleep(t.Context(), pathfinder.Pace) {
			n.tick()
		}
	}()
	return n
}

func newServer(t *testing.T) *node {
	n := newNode(t, "server")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go wire.Serve(t.Context(), listener, n.streams.accept)
	n.tcp = []netip.AddrPort{wire.AddrPort(listener.Addr())}
	return n
}

func (n *node) knows(t *testing.T, peers ...*node) {
	p := plan.Plan{Self: n.id, Private: n.key, Port: n.wireGuard.LocalAddr().(*net.UDPAddr).AddrPort().Port(), Relays: n.tcp != nil}
	for _, peer := range peers {
		p.Peers = append(p.Peers, plan.Peer{ID: peer.id, Key: peer.key.PublicKey(), Relays: peer.tcp != nil, TCP: peer.tcp, Carries: make([]netip.Prefix, 1)})
	}
	must(t, n.follow(p))
}

func (n *node) awaitPath(t *testing.T, to *node, kind plan.Kind) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, observe.Until(ctx, func() bool { return n.paths()[to.id].Kind == kind }, &n.changed))
}

func (n *node) say(t *testing.T, to *node, text string) {
	_, err := n.wireGuard.WriteToUDPAddrPort([]byte(text), n.member(frame.TagOf(to.id)).standIn.endpoint())
	must(t, err)
}

func (n *node) hears(t *testing.T, from *node, want string) {
	t.Helper()
	packet := make([]byte, frame.MaxSize)
	must(t, n.wireGuard.SetReadDeadline(time.Now().Add(time.Minute)))
	length, sender, err := n.wireGuard.ReadFromUDPAddrPort(packet)
	must(t, err)
	if got := string(packet[:length]); got != want || sender != n.member(frame.TagOf(from.id)).standIn.endpoint() {
		t.Fatalf("got %q from %s", got, sender)
	}
}

func TestOnlyMembersAreRelayedFor(t *testing.T) {
	server, a, b := newServer(t), newNode(t, "a"), newNode(t, "b")
	server.knows(t, a, b)
	a.knows(t, server, b)
	b.knows(t, server, a)
	a.awaitPath(t, b, plan.Relayed)
	server.awaitPath(t, b, plan.TCP)
	a.say(t, b, "from a member")
	b.hears(t, a, "from a member")

	// The server takes frames in order, so a packet that comes after one shows that it was not passed on.
	forged := frame.Frame{To: frame.TagOf(b.id), From: frame.TagOf(a.id), Body: []byte("forged")}
	server.take(&outbox{}, pathfinder.Leg{Addr: netip.MustParseAddrPort("203.0.113.9:6444")}, forged)
	server.say(t, b, "after a stranger's")
	b.hears(t, server, "after a stranger's")

	server.mu.Lock()
	former := server.finder.Hop(forged.From)
	server.mu.Unlock()
	server.knows(t, b)
	server.take(&outbox{}, former, forged)
	server.say(t, b, "after a removed node's")
	b.hears(t, server, "after a removed node's")
}

func TestPacketsOfAnySizesArriveAsTheyWere(t *testing.T) {
	server, a := newServer(t), newNode(t, "a")
	a.knows(t, server)
	packets := append(strings.Fields("aaa bbb cc dd eeee f ggg"), slices.Repeat([]string{"h"}, maxSegments+1)...)
	var out outbox
	for _, packet := range packets {
		out.deliver(a.member(frame.TagOf(server.id)).standIn, []byte(packet))
	}
	out.flush()
	for _, packet := range packets {
		a.hears(t, server, packet)
	}
}

func TestAStreamHasToBeginWithAMembersProbe(t *testing.T) {
	server, a, stranger := newServer(t), newNode(t, "a"), newNode(t, "x")
	server.knows(t, a)
	conn, err := wire.Connect(t.Context(), server.tcp[0])
	must(t, err)
	defer conn.Close()
	probe := frame.SecretOf(stranger.key, server.key.PublicKey()).Seal(frame.Probe{From: frame.TagOf(a.id)}, frame.TagOf(server.id))
	_, err = conn.Write(probe.Append(nil))
	must(t, err)
	if n, err := conn.Read(make([]byte, 1)); n > 0 || err == nil {
		t.Fatal("the server answered")
	}
}
