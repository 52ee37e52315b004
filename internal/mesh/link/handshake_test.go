package link

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/wire"
)

// pipeTo is a transport on which every address leads to one endpoint.
type pipeTo struct {
	wire.Transport
	server *Endpoint
}

func (p pipeTo) Connect(ctx context.Context, _ netip.AddrPort, _ time.Duration) (net.Conn, error) {
	near, far := net.Pipe()
	go func() { _, _ = p.server.Accept(ctx, far) }()
	return near, nil
}

func endpointOf(t *testing.T, n clustertest.Node) *Endpoint {
	t.Helper()
	book, err := addrbook.New(n.Self, n.Membership, addrbook.Stored{})
	if err != nil {
		t.Fatal(err)
	}
	e, err := NewEndpoint(n.Self, book, nil, func(p Peer, _ Purpose) *cluster.Refusal {
		if p.Name == "unwanted" {
			return cluster.Refuse(cluster.Clone, "not you")
		}
		return nil
	})
	if err := errors.Join(err, book.Publish(addrbook.NodeInfo{})); err != nil {
		t.Fatal(err)
	}
	return e
}

func TestHandshake(t *testing.T) {
	c := clustertest.New(t)
	server, agent := endpointOf(t, c.Add("s1", cluster.Server)), endpointOf(t, c.Add("a1", cluster.Agent))
	removed, unwanted := endpointOf(t, c.Add("gone", cluster.Server)), endpointOf(t, c.Add("unwanted", cluster.Server))
	foreign := endpointOf(t, clustertest.New(t).Add("s1", cluster.Server))
	server.book.Remove(cluster.Removals{IDs: []identity.ID{removed.book.Own().ID()}})
	// It shows a server's node info, without the key.
	poser := *server
	poser.tls, _ = wire.NewEndpoint(identity.NewKey(), ALPN)

	for _, row := range []struct {
		caller, answerer *Endpoint
		want             string
		turnedAway       bool
	}{
		{agent, server, "", false},
		{server, agent, "an agent answered", false},
		{removed, server, "s1 refuses this node: gone was removed", true},
		{server, removed, "gone was removed", false},
		{unwanted, server, "s1 refuses this node: not you", true},
		{server, unwanted, "not you", false},
		{agent, foreign, "it belongs to cluster", false},
		{agent, &poser, "no proof of membership", false},
		{&poser, removed, "no proof of membership", false},
	} {
		row.caller.via = pipeTo{server: row.answerer}
		conn, err := row.caller.Dial(t.Context(), netip.AddrPort{}, Control)
		_, turnedAway := errors.AsType[TurnedAway](err)
		switch {
		case err == nil && (row.want != "" || !conn.Peer.Capabilities.Has(cluster.KeepsState)):
			t.Errorf("want %q, got a link to %+v", row.want, conn.Peer.NodeInfo)
		case err != nil && (row.want == "" || !strings.Contains(err.Error(), row.want) || turnedAway != row.turnedAway):
			t.Errorf("want %q, got %#v", row.want, err)
		}
	}
}

func TestProtocolIsSentButNotDemanded(t *testing.T) {
	c := clustertest.New(t)
	server, agent := endpointOf(t, c.Add("s1", cluster.Server)), endpointOf(t, c.Add("a1", cluster.Agent))
	h := agent.hello(Control, nil)
	if h.Protocol != 1 {
		t.Errorf("released nodes would refuse protocol %d", h.Protocol)
	}
	h.Protocol = 2
	if _, refusal := server.verify(h, agent.book.Own().Key); refusal != nil {
		t.Error(refusal)
	}
}
