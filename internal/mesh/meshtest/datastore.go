package meshtest

import (
	"context"
	"fmt"
	"sync"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/join"
)

// datastore is an ideal one: every server that runs can read and write it, whatever the network does.
type datastore struct {
	record document[cluster.Record]
	roster document[cluster.Roster]
	state  document[cluster.SignedState]
}

// documents are a copy of a datastore.
type documents struct {
	record cluster.Record
	roster cluster.Roster
	state  cluster.SignedState
}

func (d *datastore) copy() documents { return documents{d.record.Get(), d.roster.Get(), d.state.Get()} }

func (d *datastore) revert(to documents) {
	d.record.Set(to.record)
	d.roster.Set(to.roster)
	d.state.Set(to.state)
}

func (d *datastore) dismiss(ctx context.Context, id identity.ID) error {
	_, err := d.roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.Remove(id), nil })
	return err
}

func (d *datastore) setAddon(ctx context.Context, addon cluster.Addon, off bool) error {
	_, err := d.record.Update(ctx, func(r cluster.Record) (cluster.Record, error) {
		r.Settings.Addons = r.Settings.Addons.With(cluster.Addons{Off: map[cluster.Addon]bool{addon: off}})
		return r, nil
	})
	return err
}

// churn has agents that never run join and be removed, one after another.
func (d *datastore) churn(ctx context.Context, count int) error {
	var numbers join.Numbers
	for i := range count {
		a := cluster.Applicant{Key: identity.NewKey().PublicKey(), Name: fmt.Sprint("passing-", i), Role: cluster.Agent, Number: numbers.Take()}
		if _, err := d.roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) {
			r, err := r.Admit(a, d.record.Get().Settings)
			return r.Remove(a.Key.ID()), err
		}); err != nil {
			return err
		}
		if i%cluster.RecentRemovals == 0 {
			pass(moment)
		}
	}
	return nil
}

// document implements clusterstate.Document.
type document[T any] struct {
	observe.Value[T]
	writing sync.Mutex
}

func (d *document[T]) Fetch(context.Context) (T, error) { return d.Get(), nil }

func (d *document[T]) Update(_ context.Context, change func(T) (T, error)) (T, error) {
	d.writing.Lock()
	defer d.writing.Unlock()
	next, err := change(d.Get())
	if err != nil {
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
func (a admitter) Record() cluster.Record         { return a.store.record.Get() }

func (a admitter) Terms(context.Context) (join.Terms, error) {
	return join.Terms{Record: a.Record(), JoinTokens: a.store.roster.Get().JoinTokens}, nil
}

func (a admitter) Admit(ctx context.Context, applicant cluster.Applicant) (w join.Welcome, err error) {
	record := a.Record()
	roster, err := a.store.roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return r.Admit(applicant, record.Settings) })
	if err != nil {
		return w, err
	}
	entry, _ := roster.ByID(applicant.Key.ID())
	if entry.IsServer() {
		w.Record = &record
		w.Roster = &roster
	}
	w.Membership, err = record.Membership(entry.Member)
	return w, err
}
