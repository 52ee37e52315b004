package adminapi

import (
	"context"
	"errors"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
	"rove/internal/store/datastore"
)

// leaveMethod asks a server to remove the caller.
const leaveMethod wire.Method[wire.None, wire.None] = "leave"

// Members answers a server's commands that remove nodes.
type Members struct {
	Self   cluster.Member
	Roster *datastore.Doc[cluster.Roster]
	Book   *addrbook.Book
	// Embedded is whether the datastore is rove's own etcd.
	Embedded bool
	// Dismiss starts the removal of a member.
	Dismiss func(context.Context, identity.ID) error
}

// Register makes s answer them, and peers able to ask for their own removal.
func (m Members) Register(s *Server, peers *wire.Mux[*link.Link]) {
	Answer(s, RemoveNode, func(ctx context.Context, name string) (wire.None, error) { return wire.None{}, m.remove(ctx, name) })
	Answer(s, Leave, m.leave)
	wire.Handle(peers, leaveMethod, func(ctx context.Context, l *link.Link, _ wire.None) (wire.None, error) {
		return wire.None{}, m.Dismiss(ctx, l.ID)
	})
}

// ServeAgentLeave answers an agent's command to leave, by asking a server.
func (s *Server) ServeAgentLeave(m *mesh.Mesh) {
	Answer(s, Leave, func(ctx context.Context, _ wire.None) (bool, error) {
		_, err := mesh.AskServer(ctx, m, leaveMethod, wire.None{})
		return true, err
	})
}

func (m Members) leave(ctx context.Context, _ wire.None) (leaving bool, err error) {
	if len(m.Roster.Get().Servers()) == 1 {
		return false, nil
	}
	return true, m.remove(ctx, m.Self.Name)
}

func (m Members) remove(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	roster, err := m.Roster.Fetch(ctx)
	if errors.Is(err, datastore.ErrSilent) && m.Embedded {
		return fault.Errorf("etcd has no quorum, so nothing can be removed").
			Remedy("start more of its servers; if they are gone for good, stop rove here and run rove server --cluster-reset")
	}
	if err != nil {
		return err
	}
	entry, listed := roster.ByName(name)
	if !listed {
		return m.removeUnlisted(ctx, name)
	}
	if err := m.Dismiss(ctx, entry.ID()); err != nil {
		return err
	}
	if entry.ID() == m.Self.ID() {
		return nil // a server that removes itself does not live to see it done
	}
	gone := func() bool {
		_, listed := m.Roster.Get().ByID(entry.ID())
		return !listed
	}
	if observe.Until(ctx, gone, m.Roster) != nil {
		return fault.Errorf("%s is marked as leaving, but etcd has not let go of it yet", name).Remedy("it goes once that is safe; rove status shows the members")
	}
	return nil
}

// removeUnlisted removes a node that only the address book knows: the datastore went back to before it joined.
func (m Members) removeUnlisted(ctx context.Context, name string) error {
	for _, peer := range m.Book.Peers() {
		if peer.Name == name {
			return m.Dismiss(ctx, peer.ID())
		}
	}
	return fault.Errorf("the cluster has no node %q", name).Remedy("rove status lists them")
}
