package meshtest

import (
	"context"
	"sync"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/mesh/join"
)

// documents are what servers keep in the datastore.
type documents struct {
	record cluster.Record
	roster cluster.Roster
}

// datastore is an ideal one: every server that runs can read and write it, whatever the network does.
type datastore struct {
	observe.Value[documents]
	writing sync.Mutex
}

func (d *datastore) update(change func(*documents) error) (documents, error) {
	d.writing.Lock()
	defer d.writing.Unlock()
	next := d.Get()
	if err := change(&next); err != nil {
		return d.Get(), err
	}
	d.Set(next)
	return next, nil
}

// admitter implements join.Host.
type admitter struct {
	own   cluster.Membership
	store *datastore
}

func (a admitter) Membership() cluster.Membership { return a.own }
func (a admitter) Record() cluster.Record         { return a.store.Get().record }

func (a admitter) JoinTokens(context.Context) ([]cluster.JoinToken, error) {
	return a.store.Get().roster.JoinTokens, nil
}

func (a admitter) Admit(_ context.Context, applicant cluster.Applicant) (w join.Welcome, err error) {
	docs, err := a.store.update(func(d *documents) (err error) {
		d.roster, err = d.roster.Admit(applicant, d.record.Settings)
		return err
	})
	if err != nil {
		return w, err
	}
	entry, _ := docs.roster.ByID(applicant.Key.ID())
	if entry.IsServer() {
		w.Record = &docs.record
		w.Roster = &docs.roster
	}
	w.Membership, err = docs.record.Membership(entry.Member)
	return w, err
}
