package backend

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/host/nodeip"
	"rove/internal/kube/component"
	"rove/internal/mesh"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
)

// Keeper looks after a server's part in its datastore.
type Keeper interface {
	Run(context.Context)
	// Dismiss starts the removal of a member.
	Dismiss(context.Context, identity.ID) error
	Describe(context.Context) *datastore.Status
	// Spare returns why the datastore cannot do without this server for the length of a restart.
	Spare(context.Context) error
}

// Server is what a keeper needs of a server that belongs to a cluster.
type Server struct {
	Node    component.Node
	Docs    datastore.Docs
	Mesh    *mesh.Mesh
	Address observe.Reader[nodeip.State]
	// Stored is whether the datastore answers, and holds this cluster.
	Stored observe.Reader[bool]
	Log    *slog.Logger
	// Warn and Restart are as for etcd.Keeper.
	Warn    func(format string, args ...any)
	Restart func(why string)
}

// Keep starts embedded etcd, if that is the datastore, and returns the datastore's keeper.
func (b *Backend) Keep(s Server) Keeper {
	if b.Embedded() {
		k := &etcd.Keeper{Node: s.Node, Client: b.Client.Client, Docs: s.Docs, Mesh: s.Mesh, Conditions: b.Conditions, Log: s.Log, Warn: s.Warn, Restart: s.Restart}
		k.Start(b.runEtcd)
		return k
	}
	x := &datastore.External{Docs: s.Docs, Book: s.Mesh.Book, Endpoint: b.Endpoint, Answers: s.Stored.Get, Alive: s.Mesh.Answers, Suggest: s.Mesh.Rumour}
	return external{External: x, backend: b, server: s}
}

type external struct {
	*datastore.External
	backend *Backend
	server  Server
}

func (x external) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { x.Docs.NodeInfos.Follow(ctx, func(error) {}) })
	if kine := x.backend.kine; kine != nil && x.Endpoint.Shared() {
		wg.Go(func() { restartOnLoss(ctx, x.server.Address, kine.Restart) })
	}
	observe.Loop{
		Inputs: []observe.Source{x.Book, x.Docs.NodeInfos, x.Docs.Roster, x.server.Stored}, Every: 10 * time.Second,
		Report: x.backend.Conditions.Retrying("this server's node info in the datastore"),
		Step: func(ctx context.Context) error {
			if !x.server.Stored.Get() {
				return nil // and nothing is written to a datastore that may be another cluster's
			}
			return errors.Join(x.relist(ctx), x.Meet(ctx))
		},
	}.Run(ctx)
	wg.Wait()
}

// Spare implements Keeper. No server is a part of this datastore.
func (external) Spare(context.Context) error { return nil }

// relist enters this server in a roster that has lost it: the database was put back to before it joined.
func (x external) relist(ctx context.Context) error {
	self := x.server.Node.Member
	if _, listed := x.Docs.Roster.Get().ByID(self.ID()); listed {
		return nil
	}
	_, err := x.Docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.Readmit(self) })
	return err
}

// restartOnLoss restarts kine whenever the host loses an address, since connections from that would hang for many
// minutes.
func restartOnLoss(ctx context.Context, address observe.Reader[nodeip.State], restart func()) {
	held := address.Get().Usable
	observe.Loop{Inputs: []observe.Source{address}, Step: func(context.Context) error {
		now := address.Get().Usable
		if slices.ContainsFunc(held, func(a netip.Addr) bool { return !slices.Contains(now, a) }) {
			restart()
		}
		held = now
		return nil
	}}.Run(ctx)
}
