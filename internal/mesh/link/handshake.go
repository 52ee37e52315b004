// Package link is a mutually authenticated connection between two members of a cluster.
package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/wire"
)

// ALPN tells links from other connections to a server's port.
const ALPN = "rove-link"

// protocol is sent for the builds that demand it. What a peer can do is in the capabilities of its node info.
const protocol = 1

// Purpose is what a connection is for.
type Purpose string

// The purposes.
const (
	// Control carries heartbeats, the book, calls and the tunnel.
	Control Purpose = "control"
	// Etcd carries one connection between two members of etcd.
	Etcd Purpose = "etcd"
)

// hello is the handshake. The caller sends one, and the server answers with its own.
type hello struct {
	Protocol int              `json:"protocol"`
	Cluster  cluster.ID       `json:"cluster"`
	NodeInfo addrbook.Signed  `json:"card"`
	Lineage  identity.Lineage `json:"lineage"`
	Uptime   time.Duration    `json:"uptime"`
	Purpose  Purpose          `json:"purpose,omitempty"`
	Refusal  *cluster.Refusal `json:"refusal,omitempty"`
}

// Peer is the member at the other end, as it was at the handshake.
type Peer struct {
	addrbook.Entry
	Lineage identity.Lineage
	Uptime  time.Duration
}

// Conn is a connection with a member.
type Conn struct {
	*wire.Conn
	Peer    Peer
	Purpose Purpose
}

// TurnedAway is a refusal of this node by a proven server of its own cluster: the only kind to believe.
type TurnedAway struct {
	By string
	*cluster.Refusal
}

func (t TurnedAway) Error() string { return fmt.Sprintf("%s refuses this node: %v", t.By, t.Refusal) }

// Endpoint is this node's end of its links.
type Endpoint struct {
	tls     wire.Endpoint
	via     wire.Transport
	book    *addrbook.Book
	lineage identity.Lineage
	began   time.Time
	judge   func(Peer, Purpose) *cluster.Refusal
}

// NewEndpoint returns an endpoint that lets judge refuse members that have proved who they are.
func NewEndpoint(self identity.Self, b *addrbook.Book, via wire.Transport, judge func(Peer, Purpose) *cluster.Refusal) (*Endpoint, error) {
	tls, err := wire.NewEndpoint(self.Key, ALPN)
	return &Endpoint{tls: tls, via: via, book: b, lineage: self.Lineage, began: time.Now(), judge: judge}, err
}

// Uptime is how long this node has been taking links.
func (e *Endpoint) Uptime() time.Duration { return time.Since(e.began) }

func (e *Endpoint) cluster() cluster.ID { return e.book.Cluster() }

func (e *Endpoint) hello(purpose Purpose, refusal *cluster.Refusal) hello {
	return hello{protocol, e.cluster(), e.book.Own().Signed, e.lineage, e.Uptime(), purpose, refusal}
}

// Dial connects to whichever server of this cluster is at the address.
func (e *Endpoint) Dial(ctx context.Context, to netip.AddrPort, purpose Purpose) (*Conn, error) {
	return e.DialWithin(ctx, to, purpose, wire.ConnectTimeout)
}

// DialWithin is Dial with another limit on the wait for TCP.
func (e *Endpoint) DialWithin(ctx context.Context, to netip.AddrPort, purpose Purpose, limit time.Duration) (_ *Conn, err error) {
	conn, err := e.tls.DialWithin(ctx, e.via, to, limit)
	if err != nil {
		return nil, err
	}
	defer closeOnError(conn, &err)
	if err := wire.Send(conn, e.hello(purpose, nil)); err != nil {
		return nil, err
	}
	answer, err := wire.Receive[hello](conn, wire.FromStranger)
	if err != nil {
		return nil, err
	}
	peer, refusal := e.verify(answer, conn.Key)
	switch {
	case refusal != nil:
		return nil, refusal
	case !peer.IsServer():
		return nil, errors.New("an agent answered")
	case answer.Refusal != nil:
		return nil, TurnedAway{peer.Name, answer.Refusal}
	}
	if refusal := e.judge(peer, purpose); refusal != nil {
		return nil, refusal
	}
	conn.Settle()
	return &Conn{conn, peer, purpose}, nil
}

// Accept answers a caller.
func (e *Endpoint) Accept(ctx context.Context, raw net.Conn) (_ *Conn, err error) {
	conn, err := e.tls.Accept(ctx, raw)
	if err != nil {
		return nil, err
	}
	defer closeOnError(conn, &err)
	call, err := wire.Receive[hello](conn, wire.FromStranger)
	if err != nil {
		return nil, err
	}
	peer, refusal := e.verify(call, conn.Key)
	if refusal == nil {
		refusal = e.judge(peer, call.Purpose)
	}
	answer := e.hello("", refusal)
	if !slices.Equal(peer.Key, conn.Key) {
		answer = hello{Protocol: protocol, Cluster: e.cluster()} // a stranger learns no more
	}
	if err := wire.Send(conn, answer); err != nil {
		return nil, err
	}
	if refusal != nil {
		return nil, fmt.Errorf("%s: %w", cmp.Or(peer.Name, "a stranger"), refusal)
	}
	conn.Settle()
	return &Conn{conn, peer, call.Purpose}, nil
}

// verify checks that h comes from the member that holds key.
func (e *Endpoint) verify(h hello, key identity.PublicKey) (Peer, *cluster.Refusal) {
	if h.Cluster != e.cluster() {
		return Peer{}, cluster.Refuse(cluster.OtherCluster, "it belongs to cluster %.12q, and this data directory to cluster %q", h.Cluster, e.cluster())
	}
	entry, err := h.NodeInfo.Open(e.book.CA())
	if err != nil || !slices.Equal(entry.Key, key) || entry.Boot != h.Lineage.Current() {
		return Peer{}, cluster.Refuse(cluster.Protocol, "it has no proof of membership")
	}
	peer := Peer{entry, h.Lineage, h.Uptime}
	if e.book.Bars(entry.Claim) {
		return peer, entry.Barred()
	}
	return peer, nil
}

func closeOnError(conn net.Conn, err *error) {
	if *err != nil {
		conn.Close()
	}
}
