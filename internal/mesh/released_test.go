package mesh_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net"
	"slices"
	"testing"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// bookOf returns a node's book, with node info that states these capabilities.
func bookOf(t *testing.T, n clustertest.Node, capabilities cluster.Capabilities) *addrbook.Book {
	t.Helper()
	info, _ := json.Marshal(addrbook.NodeInfo{Serial: 1, Boot: n.Lineage.Current(), Capabilities: capabilities})
	signed := addrbook.Signed{MembershipCert: n.Membership.MembershipCert, NodeInfo: info, Signature: n.Self.Key.SignFor("card v1", info)}
	book, err := addrbook.New(n.Self, n.Membership, addrbook.Stored{NodeInfos: []addrbook.Signed{signed}})
	check(t, err)
	return book
}

// gossipWith links a node to a server with this book, and returns the node's end of their gossip.
func gossipWith(t *testing.T, server clustertest.Node, book *addrbook.Book, n clustertest.Node, capabilities cluster.Capabilities) net.Conn {
	t.Helper()
	ctx := t.Context()
	m, err := mesh.New(mesh.Options{Self: server.Self, Book: book, Serving: &observe.Value[bool]{}, Log: slog.New(slog.DiscardHandler)})
	check(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	go wire.Serve(ctx, listener, func(conn net.Conn) { m.Accept(ctx, conn, func() {}) })

	endpoint, err := link.NewEndpoint(n.Self, bookOf(t, n, capabilities), wire.OrSystem(nil), func(link.Peer, link.Purpose) *cluster.Refusal { return nil })
	check(t, err)
	conn, err := endpoint.Dial(ctx, wire.AddrPort(listener.Addr()), link.Control)
	check(t, err)
	l, err := link.New(ctx, conn, true)
	check(t, err)
	_, stream, err := mesh.Gossip.Stream(ctx, l, wire.None{})
	check(t, err)
	return stream
}

func TestEachPeerIsToldOfRemovalsInAFormThatItKnows(t *testing.T) {
	c := clustertest.New(t)
	server, agent, gone := c.Add("s1", cluster.Server), c.Add("a1", cluster.Agent), c.Add("gone", cluster.Agent)
	book := bookOf(t, server, cluster.OwnCapabilities())
	book.SetRoster(c.Roster.Edit(gone.ID(), func(e *cluster.Entry) { e.Number = 7 }).Remove(gone.ID()))
	state, err := c.SignState(cluster.State{Cluster: c.ID(), Version: 1})
	check(t, err)
	book.Accept(state)

	released, err := wire.Receive[mesh.Bulletin](gossipWith(t, server, book, agent, nil), wire.FromMember)
	if err != nil || released.States != nil || !slices.Equal(released.Removed, []identity.ID{gone.ID()}) {
		t.Errorf("a peer with no capabilities is told %+v, %v", released, err)
	}
	later, err := wire.Receive[mesh.Bulletin](gossipWith(t, server, book, agent, cluster.Capabilities{"teleport", cluster.KeepsState}), wire.FromMember)
	if err != nil || later.Removed != nil || len(later.States) != 1 || later.States[0].Text != state.Text {
		t.Errorf("a peer with more capabilities is told %+v, %v", later, err)
	}
}

func TestOnlyAServerIsBelievedAboutRemovals(t *testing.T) {
	c := clustertest.New(t)
	server, victim := c.Add("s1", cluster.Server), c.Add("victim", cluster.Agent)
	for _, role := range []cluster.Role{cluster.Server, cluster.Agent} {
		book := bookOf(t, server, cluster.OwnCapabilities())
		stream := gossipWith(t, server, book, c.Add("released-"+string(role), role), nil)
		// The node info that comes along shows when the bulletin has been read.
		marker := bookOf(t, c.Add("marker-"+string(role), cluster.Agent), nil).Own()
		check(t, wire.Send(stream, mesh.Bulletin{Removed: []identity.ID{victim.ID()}, Offer: addrbook.Offer{NodeInfos: []addrbook.Signed{marker.Signed}}}))
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		check(t, observe.Until(ctx, func() bool { _, read := book.Peer(marker.ID()); return read }, book))
		cancel()
		if barred := book.Bars(cluster.Claim{Member: victim.Member}); barred != (role == cluster.Server) {
			t.Errorf("on the word of an %s, barred is %t", role, barred)
		}
	}
}
