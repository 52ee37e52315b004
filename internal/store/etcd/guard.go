package etcd

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
	"rove/internal/store/etcd/history"
)

// How often a server notes how far its etcd has come. A disk that went back by less is not told by its history.
const (
	noteAmongServers = 5 * time.Second
	noteAlone        = time.Minute
)

const (
	historyMethod wire.Method[wire.None, history.Report] = "etcd-history"
	// readmitMethod asks a server with quorum to make sure that its roster lists the caller, and returns that.
	readmitMethod wire.Method[wire.None, cluster.Roster] = "etcd-readmit"
	// wentBackMethod tells a server that the cluster is older than the caller has seen it.
	wentBackMethod wire.Method[wire.None, wire.None] = "etcd-went-back"
)

// forgotten is what etcd says as it dies, when a leader counts on entries that it no longer has.
const forgotten = "Was the raft log corrupted, truncated, or lost?"

func (k *Keeper) serveHistory() {
	wire.Handle(&k.Mesh.Calls, historyMethod, func(context.Context, *link.Link, wire.None) (history.Report, error) { return k.report(), nil })
	wire.Handle(&k.Mesh.Calls, readmitMethod, k.readmit)
	var once sync.Once
	wire.Handle(&k.Mesh.Calls, wentBackMethod, func(_ context.Context, l *link.Link, _ wire.None) (wire.None, error) {
		once.Do(func() {
			k.Warn("The cluster went back to earlier copies of its servers' disks, and goes on from those; %s has seen it further on", l.Peer.Name)
		})
		return wire.None{}, nil
	})
}

func (k *Keeper) report() history.Report {
	roster := k.Docs.Roster.Get()
	// This is read first, since a new voter's history is renewed before it stops counting as joining.
	joining := !HasData(k.Node.DataDir) || learnerOf(k.Node.DataDir) != 0
	return history.Report{
		ID:       k.journal.self,
		History:  k.journal.get(),
		Joining:  joining,
		Forgot:   strings.Contains(k.Process.LastWords(), forgotten),
		Quorum:   k.quorum.Get(),
		Servers:  serverIDs(roster),
		LastSeat: roster.LastSeat,
	}
}

// reportAgainst is the report to compare with those that peers have made since this server knew only known. What it
// has learnt of them meanwhile is left out: a report that was overtaken on its way would look like a disk that went back.
func (k *Keeper) reportAgainst(known history.History) history.Report {
	report := k.report()
	report.History = known.WithRunsOf(report.ID, report.History)
	return report
}

func serverIDs(roster cluster.Roster) (ids []identity.ID) {
	for _, server := range roster.Servers() {
		ids = append(ids, server.ID())
	}
	return ids
}

func keepsHistory(l mesh.Linked) bool { return l.Peer.Capabilities.Has(cluster.KeepsHistory) }

func askHistory(ctx context.Context, l mesh.Linked) (history.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, quick)
	defer cancel()
	report, err := historyMethod.Call(ctx, l, wire.None{})
	report.ID = l.ID // which the link has proved
	return report, err
}

// admits reports whether this server's etcd may meet a peer's. It is asked for each connection between them.
func (k *Keeper) admits(ctx context.Context, peer identity.ID) bool {
	l, linked := k.Mesh.To(peer)
	if !linked {
		return false
	}
	if !keepsHistory(l) {
		// The link has gone by its starts. If it is a stranger to the roster, it is this server that is stale.
		_, listed := k.Docs.Roster.Get().ByID(peer)
		return listed
	}
	known := k.journal.get()
	report, err := askHistory(ctx, l)
	if err != nil || k.reportAgainst(known).Relate(report) != history.Together {
		return false
	}
	k.journal.learn(report.History)
	if dir := k.Node.DataDir; learnerOf(dir) != 0 && HasData(dir) {
		// Its runs as a voter have to follow those that the peer remembers, even if it crashes as it is promoted.
		return k.journal.flush() == nil
	}
	return true
}

// splice joins this server's etcd to a peer's, for as long as their histories stay together. A third server can
// show that they are not.
func (k *Keeper) splice(life context.Context, peer identity.ID, a, b net.Conn) {
	life, cut := context.WithCancel(life)
	defer cut()
	go func() {
		_ = observe.Until(life, func() bool { return k.apart.Get()[peer] }, &k.apart)
		cut()
	}()
	wire.Splice(life, a, b)
}

// noteProgress keeps the journal, and whether there is quorum.
func (k *Keeper) noteProgress(ctx context.Context) error {
	if !k.running() {
		k.quorum.Set(false)
		return nil
	}
	status, err := k.status(ctx)
	quorum := err == nil && status.Leader != 0
	k.quorum.Set(quorum)
	if !quorum || learnerOf(k.Node.DataDir) != 0 {
		return nil
	}
	servers := serverIDs(k.Docs.Roster.Get())
	every := noteAlone
	if len(servers) > 1 {
		every = noteAmongServers
	}
	if !slices.Equal(servers, k.notedFor) {
		every = 0 // a copy from before a server joined must lack a note
	}
	if err := k.journal.note(status.RaftAppliedIndex, servers, every); err != nil {
		return err
	}
	k.notedFor = servers
	return nil
}

// guard compares this server's history with those of the linked servers, and acts if it is the one that went back.
func (k *Keeper) guard(ctx context.Context) error {
	known := k.journal.get()
	peers, names, err := k.survey(ctx)
	self := k.reportAgainst(known)
	apart, messages := map[identity.ID]bool{}, map[string]string{}
	for _, peer := range peers {
		if relation := self.Relate(peer); relation != history.Together {
			apart[peer.ID] = true
			messages[names[peer.ID]] = describeApart(relation, names[peer.ID])
		} else if !self.Joining {
			k.journal.learn(peer.History)
		}
	}
	k.apart.Set(apart)
	k.Conditions.Replace(health.WentBack, messages)
	switch decision := history.Decide(self, peers); decision.Verb {
	case history.Yield:
		return k.yield(ctx, decision.To, names[decision.To])
	case history.CatchUp:
		k.Warn("This server's disk is an earlier copy, and no majority has the same; it catches up with %s, which has the newest data", names[decision.To])
		return k.journal.adopt(peers)
	case history.Stay:
	}
	return err
}

// survey asks each linked server for its history. It fails if one that keeps one has not answered.
func (k *Keeper) survey(ctx context.Context) (reports []history.Report, names map[identity.ID]string, err error) {
	names = map[identity.ID]string{}
	for _, l := range k.Mesh.Servers() {
		if !keepsHistory(l) {
			continue
		}
		report, askErr := askHistory(ctx, l)
		if askErr != nil {
			err = askErr
			continue
		}
		reports = append(reports, report)
		names[l.ID] = l.Peer.Name
	}
	return reports, names, err
}

func describeApart(relation history.Relation, peer string) string {
	switch relation {
	case history.Behind:
		return fmt.Sprintf("this server's disk is an earlier copy, and %s has newer data, so their etcds are kept apart", peer)
	case history.Ahead:
		return fmt.Sprintf("the disk of %s is an earlier copy, and this server has newer data, so their etcds are kept apart", peer)
	default:
		return fmt.Sprintf("this server and %s have gone separate ways since a disk was put back to an earlier copy, so their etcds are kept apart", peer)
	}
}
