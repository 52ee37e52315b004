package datastore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/failpoint"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/token"
)

// Bootstrapper is a new server that can reach a datastore. However many race, all end in one cluster.
type Bootstrapper struct {
	Dir    datadir.Dir
	Self   cluster.Applicant
	Stated cluster.Settings
	// Token and AgentSecret are generated if they are empty.
	Token       token.Token
	AgentSecret string
	// Check, if set, may forbid creating a cluster. It has no say in joining.
	Check func() error
}

// Propose returns the record that this server offers. It is on disk, with its token, before the datastore
// sees it: a record whose token was lost in a crash could never be opened. An earlier proposal is kept if
// it still suits; nothing was issued from one that does not.
func (f Bootstrapper) Propose() (cluster.Record, error) {
	record, err := fsutil.Load[cluster.Record](f.Dir.PendingRecord())
	if err != nil || record.Validate() != nil || f.agrees(record) != nil || f.Token.Secret != "" && f.Token.Secret != record.ServerSecret {
		if record, err = cluster.NewRecord(f.Stated, f.Token.Secret, f.AgentSecret); err != nil {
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

	roster, err := f.enrol(ctx, NewDocs(store, f.Dir, winner, cluster.Roster{}).Roster, winner.Settings)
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

// challengeTime is how long a server has to show that it is alive, before a newcomer takes its name.
const challengeTime = 20 * time.Second

// enrol adds this server to the roster. A wiped server so takes its old name back, even if it was the only one.
func (f Bootstrapper) enrol(ctx context.Context, doc *Doc[cluster.Roster], settings cluster.Settings) (cluster.Roster, error) {
	doc.optional = true
	roster, taken := doc.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.Admit(f.Self, settings) })
	holder, _ := roster.ByName(f.Self.Name)
	if taken == nil || cluster.AsRefusal(taken).Reason != cluster.NameTaken || !holder.IsServer() {
		return roster, taken
	}
	if _, err := doc.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
		return r.Edit(holder.ID(), func(e *cluster.Entry) { e.Challenged = true }), nil
	}); err != nil {
		return roster, err
	}
	answered := func(r cluster.Roster) bool { e, listed := r.ByID(holder.ID()); return listed && !e.Challenged }
	for began := time.Now(); time.Since(began) < challengeTime && observe.Sleep(ctx, time.Second); {
		// An error starts it all again: the holder may not have been able to answer either.
		if r, err := doc.Fetch(ctx); err != nil || answered(r) {
			return roster, cmp.Or(err, taken)
		}
	}
	return doc.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
		if answered(r) {
			return r, taken
		}
		return r.Remove(holder.ID()).Admit(f.Self, settings)
	})
}
