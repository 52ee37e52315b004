// Package status says how a node is: to commands, on the console, and to Prometheus.
package status

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/builtin/podnet"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/config"
	"rove/internal/host/nodeip"
	"rove/internal/host/supervisor"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
	"rove/internal/store/datastore"
)

// Reporter describes a node. It needs no API server, and no quorum.
type Reporter struct {
	Config     config.Config
	ID         identity.ID
	Children   *supervisor.Supervisor
	Conditions *health.Conditions

	member atomic.Pointer[Member]
}

// Member is what there is to say once the node has started in its cluster.
type Member struct {
	Trust   cluster.Trust
	Address observe.Reader[nodeip.State]
	Network observe.Reader[nodeip.Snapshot]
	Mesh    *mesh.Mesh
	// Datastore is nil on an agent.
	Datastore func(context.Context) *datastore.Status
	// Ready returns why a pod would not work.
	Ready func(context.Context) error
	Paths Paths
}

// Paths returns how pods reach each other node. It is nil on a node that runs none.
type Paths func(context.Context) map[identity.ID]podnet.Path

func (p Paths) get(ctx context.Context) map[identity.ID]podnet.Path {
	if p == nil {
		return nil
	}
	return p(ctx)
}

// Started makes the reporter describe the member from now on.
func (r *Reporter) Started(m Member) { r.member.Store(&m) }

// Name is the node's.
func (r *Reporter) Name() string {
	if m := r.member.Load(); m != nil {
		return m.Mesh.Book.Own().Name
	}
	return r.Config.NodeName
}

// Status answers "rove status".
func (r *Reporter) Status(ctx context.Context, _ wire.None) (adminapi.Status, error) {
	conditions := r.assess(ctx)
	s := adminapi.Status{
		Ready:      health.Ready(conditions),
		Version:    version.Rove,
		Node:       adminapi.Node{Name: r.Name(), ID: r.ID, Role: r.Config.Role},
		Peers:      []adminapi.Peer{},
		Components: r.Children.States(),
		Conditions: health.Causes(conditions),
	}
	m := r.member.Load()
	if m == nil {
		return s, nil
	}
	address := m.Address.Get()
	s.Cluster = m.Trust.ID()
	s.CACertHash = m.Trust.CA.KeyHash()
	s.Address = address.Choice
	s.SecondAddress = address.Second
	for _, network := range m.Network.Get().Networks() {
		if network.Addr() == address.Addr {
			s.LAN = network.Masked()
		}
	}
	s.Floating = heldBy(m.Mesh.Book.Own())
	paths := m.Paths.get(ctx)
	for _, peer := range m.Mesh.Book.Peers() {
		described := describe(peer, m.Mesh)
		if path, has := paths[described.ID]; has {
			described.Path = &path
		}
		s.Peers = append(s.Peers, described)
		if described.State != adminapi.Lost {
			s.Floating = append(s.Floating, heldBy(peer.Entry)...)
		}
	}
	if m.Datastore != nil {
		s.Datastore = m.Datastore(ctx)
	}
	return s, nil
}

func heldBy(e addrbook.Entry) (held []report.Floating) {
	for _, addr := range e.Front.Holds {
		held = append(held, report.Floating{Address: addr, Node: e.Name})
	}
	return held
}

func describe(p addrbook.Peer, m *mesh.Mesh) adminapi.Peer {
	peer := adminapi.Peer{Node: adminapi.Node{Name: p.Name, ID: p.ID(), Role: p.Role}, Address: p.Address, Version: p.Build.Rove, State: adminapi.Lost}
	if l, linked := m.To(p.ID()); linked {
		peer.State = adminapi.Linked
		peer.Via = l.Remote.Addr()
	} else if m.Seen(p.ID()) {
		peer.State = adminapi.Seen
	}
	return peer
}

// assess returns the standing conditions and, unless one of them blocks, tries whether a pod would work.
// That is done on demand, so that an idle node spends nothing on it.
func (r *Reporter) assess(ctx context.Context) []health.Condition {
	conditions := r.Conditions.List()
	if !health.Ready(conditions) {
		return conditions
	}
	if err := r.ready(ctx); err != nil {
		conditions = append(conditions, health.New(health.NotReady, "", err.Error()))
	}
	return conditions
}

func (r *Reporter) ready(ctx context.Context) error {
	m := r.member.Load()
	if m == nil {
		return errors.New("starting")
	}
	if err := m.Ready(ctx); err != nil {
		return err
	}
	return allRunning(r.Children)
}

func allRunning(children *supervisor.Supervisor) error {
	for _, child := range children.States() {
		if child.Phase != supervisor.Running && !child.Optional {
			return fmt.Errorf("waiting for %s to start", child.Name)
		}
	}
	return nil
}
