package datastore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/failpoint"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
)

// Bootstrapper is a new server that can reach a datastore. However many race, all end in one cluster.
type Bootstrapper struct {
	Dir    datadir.Dir
	Self   cluster.Applicant
	Build  version.Build
	Stated cluster.Settings
	// Token and AgentSecret are generated if they are empty.
	Token       token.Token
	AgentSecret string
	// DefaultServices, if set, replace rove's default service-cidr in a new cluster.
	DefaultServices []netip.Prefix
	// Check, if set, may forbid creating a cluster. It has no say in joining.
	Check func() error
}

// Propose returns the record that this server offers. It is on disk, with its token, before the datastore
// sees it: a record whose token was lost in a crash could never be opened. An earlier proposal is kept if
// it still suits; nothing was issued from one that does not.
func (f Bootstrapper) Propose() (cluster.Record, error) {
	record, err := fsutil.Load[cluster.Record](f.Dir.PendingRecord())
	if err != nil || record.Validate() != nil || f.agrees(record) != nil || f.Token.Secret != "" && f.Token.Secret != record.ServerSecret {
		if record, err = cluster.NewRecord(f.Stated.OrServices(f.DefaultServices), f.Token.Secret, f.AgentSecret); err != nil {
			return record, err
		}
		if err := fsutil.Save(f.Dir.PendingRecord(), record); err != nil {
			return record, err
		}
	}
	failpoint.Reach("bootstrap/proposed")
	if f.Token.Secret != "" {
		return record, nil // it may lose the race, and a script must not pick up a token that pins it
	}
	return record, WriteTokens(f.Dir, record)
}

func (f Bootstrapper) agrees(record cluster.Record) error {
	if f.AgentSecret != "" && f.AgentSecret != record.AgentSecret {
		return cluster.ErrAgentTokenDiffers
	}
	return record.Settings.Agrees(f.Stated)
}

// Run inserts a record if the datastore has none, and commits to whichever is there afterwards, with this
// server enrolled in it. Every step can be repeated, so after a crash or an error it is simply called again.
func (f Bootstrapper) Run(ctx context.Context, store Store) (created bool, err error) {
	if err := f.insert(ctx, store); err != nil {
		return false, err
	}
	// Only the read-back is trusted, whatever the insert said.
	sealed, revision, err := store.Get(ctx, recordKey)
	if err != nil || revision == 0 {
		return false, cmp.Or(err, errors.New("the record has not reached the datastore yet"))
	}
	proposal, _ := fsutil.Load[cluster.Record](f.Dir.PendingRecord())
	winner, err := cluster.OpenRecord(sealed, token.Token{Pin: f.Token.Pin, Secret: cmp.Or(f.Token.Secret, proposal.ServerSecret)})
	if err == nil {
		err = f.agrees(winner)
	}
	if err != nil {
		return false, err
	}
	failpoint.Reach("bootstrap/read-back")

	roster, err := f.enrol(ctx, NewDocs(store, f.Dir, winner, cluster.Roster{}))
	if err != nil {
		return false, err
	}
	failpoint.Reach("bootstrap/enrolled")
	return winner.ID() == proposal.ID(), Commit(f.Dir, winner, roster, f.Self.Key.ID())
}

func (f Bootstrapper) insert(ctx context.Context, store Store) error {
	if occupant, _, err := Occupant(ctx, store); err != nil || occupant != "" {
		return err
	}
	if f.Token.Pin != "" {
		return fmt.Errorf("the datastore is empty, and the token is for cluster %s, so this server will not create another", cluster.IDOf(f.Token.Pin))
	}
	if f.Check != nil {
		if err := f.Check(); err != nil {
			return err
		}
	}
	proposal, err := f.Propose()
	if err != nil {
		return err
	}
	sealed, err := proposal.Seal()
	if err == nil {
		_, err = store.Swap(ctx, recordKey, sealed, 0)
	}
	failpoint.Reach("bootstrap/inserted")
	return err
}

// enrol adds this server to the roster. A wiped server so takes its old name back, even if it was the only one.
func (f Bootstrapper) enrol(ctx context.Context, docs Docs) (cluster.Roster, error) {
	docs.Roster.optional = true
	docs.Roster.path = "" // the disk gets no copy before Commit
	roster, taken := docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
		if err := f.checkVersion(ctx, docs, r); err != nil {
			return r, err
		}
		return f.admit(r, docs)
	})
	holder, _ := roster.ByName(f.Self.Name)
	if taken == nil || cluster.AsRefusal(taken).Reason != cluster.NameTaken || !holder.IsServer() {
		return roster, taken
	}
	if err := challenge(ctx, docs.Roster, holder.ID()); err != nil {
		return roster, err
	}
	return docs.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
		if !unanswered(r, holder.ID()) {
			return f.admit(r, docs) // which succeeds only if the name has been freed meanwhile
		}
		return f.admit(r.Remove(holder.ID()), docs)
	})
}

func (f Bootstrapper) admit(r cluster.Roster, docs Docs) (cluster.Roster, error) {
	r, err := r.Admit(f.Self, docs.Record.Get().Settings)
	return r.Edit(f.Self.Key.ID(), func(e *cluster.Entry) { e.Kubernetes = f.Build.Kubernetes }), err
}

// checkVersion applies Kubernetes's rules on skew. Links do so too, but a server needs none to write to a shared datastore.
func (f Bootstrapper) checkVersion(ctx context.Context, docs Docs, roster cluster.Roster) error {
	infos, err := docs.NodeInfos.Fetch(ctx)
	if err != nil {
		return err
	}
	others := map[string]version.Build{}
	var unsure []string
	for _, server := range roster.Servers() {
		if server.ID() == f.Self.Key.ID() {
			continue
		}
		if info, err := infos[server.ID()].Open(docs.Record.Get().Trust().CA); err == nil {
			others[server.Name] = info.Build
		} else if server.Kubernetes != "" {
			others[server.Name] = version.Build{Kubernetes: server.Kubernetes}
			unsure = append(unsure, server.Name)
		}
	}
	name, skew := skewed(f.Build, others)
	switch {
	case skew == nil:
		return nil
	case slices.Contains(unsure, name):
		return fmt.Errorf("waiting for %s to say which version it runs now; by the one that it joined with, %w", name, skew)
	}
	return cluster.Refuse(cluster.VersionSkew, "this server cannot join beside %s: %v", name, skew)
}

// skewed returns one of the other servers that a server with this build cannot join, and why.
func skewed(build version.Build, others map[string]version.Build) (name string, err error) {
	oldest := true
	for _, name = range slices.Sorted(maps.Keys(others)) {
		if err := build.Serves(others[name], true); err != nil {
			return name, err
		}
		oldest = oldest && build.Reads(others[name]) != nil
	}
	if name != "" && oldest {
		return name, fmt.Errorf("every server has a newer Kubernetes than this one's %s, such as %s", build.Kubernetes, others[name].Kubernetes)
	}
	return "", nil
}

// challengeReads is how many times, a second apart, a newcomer must find that a server has not shown itself alive, before
// it takes the name. They are counted rather than timed, since the datastore or this process may have stood still.
const challengeReads = 20

// challenge asks a server to show that it is alive, and returns once it has, or has had its time.
func challenge(ctx context.Context, doc *Doc[cluster.Roster], holder identity.ID) error {
	roster, err := doc.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
		return r.Edit(holder, func(e *cluster.Entry) { e.Challenged = true }), nil
	})
	// An error starts it all again: the holder may not have been able to answer either.
	for reads := 0; err == nil && reads < challengeReads && unanswered(roster, holder); reads++ {
		if !observe.Sleep(ctx, time.Second) {
			return context.Cause(ctx)
		}
		roster, err = doc.Fetch(ctx)
	}
	return err
}

func unanswered(r cluster.Roster, holder identity.ID) bool {
	entry, _ := r.ByID(holder)
	return entry.Challenged
}
