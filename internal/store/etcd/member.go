// Package etcd looks after a server's embedded etcd: how it starts, how it reaches its peers, who its
// members are, and its upkeep.
package etcd

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd/membership"
)

// quick bounds a question to an etcd that may be down or without quorum.
const quick = 2 * time.Second

// Process is etcd's, under its supervisor.
type Process interface {
	Running() bool
	Steady() bool
	Restart()
	// LastWords is the end of what it wrote before it failed, unless it has been steady since.
	LastWords() string
}

// Keeper looks after the etcd of a server that belongs to a cluster.
type Keeper struct {
	Node   component.Node
	Client *clientv3.Client
	Docs   datastore.Docs
	Mesh   *mesh.Mesh
	// Process is set by Start.
	Process    Process
	Conditions *health.Conditions
	Log        *slog.Logger
	// Warn tells the person who runs the server, and Restart also starts the whole node again.
	Warn    func(format string, args ...any)
	Restart func(why string)

	reconciler membership.Reconciler
	// tidied is the revision at which a full database was last shrunk.
	tidied  int64
	journal *journal
	// notedFor are the servers that the roster had at the journal's last note.
	notedFor []identity.ID
	// quorum is whether etcd had a leader when it was last asked.
	quorum observe.Value[bool]
	// apart holds the servers whose history is not this one's.
	apart observe.Value[map[identity.ID]bool]
}

// Start has run start etcd, which is to call prepare before each start.
func (k *Keeper) Start(run func(prepare func(context.Context) ([]string, error)) *supervisor.Child) {
	k.journal = &journal{dir: k.Node.DataDir, self: k.Node.Member.ID(), run: k.Mesh.Self.Lineage.Current().ID}
	k.journal.load()
	k.Process = run(k.Prepare)
}

// What servers ask of each other.
const (
	membersMethod wire.Method[wire.None, []membership.Member] = "etcd-members"
	pulseMethod   wire.Method[wire.None, pulse]               = "etcd-pulse"
)

// Run does the keeper's work until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	k.serveMembership()
	k.serveHistory()
	report := func(subject string) func(error) { return k.Conditions.Reporter(health.Reconcile, subject) }
	roster := []observe.Source{k.Docs.Roster}
	guard := func(ctx context.Context, _ []time.Time) error { return k.guard(ctx) }

	var wg sync.WaitGroup
	for _, run := range []func(context.Context){
		observe.Loop{Inputs: append(roster, k.Mesh), Every: 2 * time.Second, Step: k.reconcile, Report: report("etcd membership")}.Run,
		observe.Loop{Inputs: roster, Every: time.Second, Step: k.noteProgress, Report: report("etcd history")}.Run,
		observe.Loop{Every: time.Second, Step: k.watchSeat, Report: report("etcd seat")}.Run,
		observe.Loop{Every: 5 * time.Second, Step: k.maintain, Report: report("etcd upkeep")}.Run,
		observe.Reconciler[[]time.Time]{Want: observe.View(k.linkedSince, k.Mesh), Apply: guard, Resync: 2 * time.Second}.Run,
		k.relay,
	} {
		wg.Go(func() { run(ctx) })
	}
	wg.Wait()
}

func (k *Keeper) serveMembership() {
	wire.Handle(&k.Mesh.Calls, membersMethod, func(ctx context.Context, _ *link.Link, _ wire.None) ([]membership.Member, error) {
		return k.members(ctx)
	})
	wire.Handle(&k.Mesh.Calls, pulseMethod, func(ctx context.Context, _ *link.Link, _ wire.None) (pulse, error) {
		return k.pulse(ctx), nil
	})
	wire.Handle(&k.Mesh.Calls, resignMethod, k.acceptResignation)
}

// linkedSince changes with the links to other servers.
func (k *Keeper) linkedSince() (times []time.Time) {
	for _, l := range k.Mesh.Servers() {
		times = append(times, l.Since)
	}
	return times
}

func (k *Keeper) members(ctx context.Context, options ...clientv3.OpOption) (members []membership.Member, err error) {
	ctx, cancel := context.WithTimeout(ctx, quick)
	defer cancel()
	response, err := k.Client.MemberList(ctx, options...)
	if err != nil {
		return nil, err
	}
	for _, m := range response.Members {
		members = append(members, membership.Member{ID: m.ID, URL: m.PeerURLs[0], Learner: m.IsLearner})
	}
	return members, nil
}

// Token returns etcd's initial cluster token, which differs between clusters and between epochs.
func Token(r cluster.Record) string { return fmt.Sprintf("rove-%s-%d", r.ID(), r.Epoch) }
