// Package mesh keeps a node linked to every server of its cluster, wherever they are.
package mesh

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

// Options are what a mesh depends on.
type Options struct {
	Self      identity.Self
	Book      *addrbook.Book
	Beacons   wire.PacketConn
	BeaconKey token.Key
	Network   *observe.Value[nodeip.Snapshot]
	// Transport is nil for the machine's own network.
	Transport wire.Transport
	// Evidence is given this host's end of each link.
	Evidence *observe.Value[[]netip.Addr]
	// Serving is whether this node's own API server is ready, which its peers are told.
	Serving *observe.Value[bool]
	// Expel is called when the cluster will not have this node.
	Expel      func(error)
	Conditions *health.Conditions
	Log        *slog.Logger
}

// Mesh is a node's links. It notifies when they change.
type Mesh struct {
	observe.Signal
	Options
	// Calls serves what peers ask over links.
	Calls wire.Mux[*link.Link]

	endpoint *link.Endpoint
	hints    hints
	knocks   knocks
	rush     rush
	turns    *semaphore.Weighted
	presence observe.Value[*Presence]

	mu    sync.Mutex
	links linkSet
	etcd  func(life context.Context, from identity.ID, conn net.Conn)
}

// New returns a mesh with no links.
func New(o Options) (m *Mesh, err error) {
	o.Transport = wire.OrSystem(o.Transport)
	m = &Mesh{Options: o, turns: semaphore.NewWeighted(turns)}
	m.endpoint, err = link.NewEndpoint(o.Self, o.Book, o.Transport, m.judge)
	wire.HandleStream(&m.Calls, Gossip, func(_ context.Context, l *link.Link, _ wire.None) (wire.None, func(net.Conn), error) {
		return wire.None{}, func(stream net.Conn) { m.gossip(l, stream) }, nil
	})
	return m, err
}

// Run dials, sends beacons and answers them, until ctx ends.
func (m *Mesh) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { m.dialLoop(ctx) })
	wg.Go(func() { m.sendBeacons(ctx) })
	wg.Go(func() { m.hearBeacons(ctx) })
	if m.Book.Own().IsServer() {
		wg.Go(func() { observe.Loop{Inputs: []observe.Source{m, m.Book}, Step: m.updatePresence}.Run(ctx) })
	}
	observe.Loop{Inputs: []observe.Source{m, m.Book, m.Network}, Step: m.review}.Run(ctx)
	wg.Wait()
}

// Patience is how long an answer may take from the slowest server that this node reaches.
func (m *Mesh) Patience() time.Duration {
	patience := link.LeastPatience
	for _, server := range m.Servers() {
		patience = max(patience, server.Patience())
	}
	return patience
}

// Slow reports whether the round trip to a server is far longer than distance can make it, as with a full uplink.
func (m *Mesh) Slow() bool {
	return slices.ContainsFunc(m.Servers(), func(server Linked) bool { return server.RoundTrip() > 500*time.Millisecond })
}

// Reaches reports whether id is this node, or is linked to it.
func (m *Mesh) Reaches(id identity.ID) bool {
	_, linked := m.To(id)
	return linked || id == m.Self.Key.ID()
}

// Answers reports whether a peer is linked, and is there right now. It may take as long as the link takes to die.
func (m *Mesh) Answers(id identity.ID) bool {
	l, linked := m.To(id)
	return linked && l.Answers()
}

// Accept serves a connection that asked for link.ALPN, until it ends. It calls settled after the handshake.
func (m *Mesh) Accept(ctx context.Context, raw net.Conn, settled func()) {
	conn, err := m.endpoint.Accept(ctx, raw)
	settled()
	if refusal, ok := errors.AsType[*cluster.Refusal](err); ok && refusal.Reason != cluster.Itself {
		m.Log.Info("refused a link", "from", raw.RemoteAddr(), "reason", refusal.Reason, "detail", refusal.Detail)
	}
	if err != nil {
		return
	}
	if conn.Purpose == link.Etcd {
		m.mu.Lock()
		serve := m.etcd
		m.mu.Unlock()
		if control, ok := m.To(conn.Peer.ID()); ok && serve != nil {
			serve(control.Life(), control.ID, conn)
		}
	} else if l, err := link.New(ctx, conn, false); err == nil {
		m.serve(l)
	}
}

func (m *Mesh) serve(l *link.Link) {
	defer l.Close()
	for {
		stream, err := l.Accept()
		if err != nil || m.Book.Bars(l.Peer.Claim) {
			return
		}
		go m.Calls.Serve(l.Life(), l, stream)
	}
}

// HandleEtcd makes serve take the connections that other servers relay for their etcd.
func (m *Mesh) HandleEtcd(serve func(life context.Context, from identity.ID, conn net.Conn)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.etcd = serve
}

// DialEtcd returns a new connection to another server's etcd, which should end with life.
func (m *Mesh) DialEtcd(ctx context.Context, id identity.ID) (life context.Context, _ net.Conn, _ error) {
	control, ok := newest(m.Servers(), id)
	if !ok {
		return nil, nil, errors.New("there is no link to it")
	}
	conn, err := m.endpoint.DialWithin(ctx, control.Remote, link.Etcd, control.Patience()/2)
	if err != nil {
		return nil, nil, err
	}
	if conn.Peer.ID() != id {
		conn.Close()
		return nil, nil, fmt.Errorf("%s answered instead", conn.Peer.Name)
	}
	return control.Life(), conn, nil
}

// farewell is how long the link to a barred peer stays, for gossip to tell it why. It is not used meanwhile.
const farewell = time.Second

// review drops the links that cannot be right any more, and passes on what the rest show.
func (m *Mesh) review(context.Context) error {
	own, network := m.Book.Own(), m.Network.Get()
	if m.Book.Bars(own.Claim) {
		m.Expel(own.Barred())
	}
	var evidence []netip.Addr
	for _, l := range m.Links() {
		local := l.Local.Addr()
		if m.Book.Bars(l.Peer.Claim) {
			time.AfterFunc(farewell, l.Close)
			continue
		}
		// The kernel is asked too, since a link can be newer than the last snapshot.
		if _, held := network.Find(local); !local.IsLoopback() && !held && !m.Transport.Holds(local) {
			l.Close()
			continue
		}
		evidence = append(evidence, local)
		m.Book.Note(l.ID, func(n *addrbook.Notes) {
			if n.Knows = own.Address; l.Outbound {
				n.Worked = l.Remote
			}
		})
	}
	m.Evidence.Set(evidence)
	m.reportLost()
	return nil
}

// AskServer makes a call on each linked server in turn, until one answers.
func AskServer[Request, Response any](ctx context.Context, m *Mesh, method wire.Method[Request, Response], request Request) (response Response, err error) {
	err = errors.New("there is no link to a server")
	for _, server := range m.Servers() {
		limit, cancel := context.WithTimeout(ctx, server.Patience())
		response, err = method.Call(limit, server, request)
		if cancel(); err == nil {
			break
		}
	}
	return response, err
}
