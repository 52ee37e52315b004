// Package clusterstate is a server's part in the cluster state: it keeps the one in the datastore up to date, and hands it
// to the address book, from which links spread it.
package clusterstate

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
)

// Document is a value in the datastore.
type Document[T any] interface {
	observe.Source
	// Get returns the newest version seen, and Fetch the current one.
	Get() T
	Fetch(context.Context) (T, error)
	// Update applies change to the current version, again if another server got in first.
	Update(ctx context.Context, change func(T) (T, error)) (T, error)
}

// Keeper runs on every server, with no election: each writes only over the version that it read.
type Keeper struct {
	Book   *addrbook.Book
	Record Document[cluster.Record]
	Roster Document[cluster.Roster]
	State  Document[cluster.SignedState]
	// Dismiss starts the removal of a member.
	Dismiss func(context.Context, identity.ID) error
}

// Inputs are what Learn and Write depend on.
func (k Keeper) Inputs() []observe.Source {
	return []observe.Source{k.Book, k.Record, k.Roster, k.State}
}

// Learn shows the book what has been read of the datastore. It never waits for that.
func (k Keeper) Learn() {
	k.Book.SetRoster(k.Roster.Get())
	k.Book.Accept(k.State.Get())
}

// Write brings the cluster state up to the record, the roster and what nodes have reported, and then takes out of the roster
// what that makes needless. It asks the datastore only if there seems to be something to do.
func (k Keeper) Write(ctx context.Context) error {
	k.Learn()
	// These are read before the datastore is, so that no state which it holds can be taken for one that it has lost.
	removed, seen := k.Book.Claimed()
	if !k.hasWork(removed, seen) {
		return nil
	}
	roster, err := k.Roster.Fetch(ctx)
	if err != nil {
		return err
	}
	signed, err := k.State.Update(ctx, func(old cluster.SignedState) (cluster.SignedState, error) {
		return k.next(old, roster, removed, seen)
	})
	if err != nil {
		return err
	}
	k.Book.Accept(signed)
	stored, err := signed.Open(k.Record.Get().Trust())
	if err != nil {
		return err
	}
	_, err = k.Roster.Update(ctx, func(r cluster.Roster) (cluster.Roster, error) { return k.tidy(r, stored.State.Removed), nil })
	errs := []error{err}
	for _, id := range overdue(roster, removed) {
		errs = append(errs, k.Dismiss(ctx, id))
	}
	return errors.Join(errs...)
}

func (k Keeper) hasWork(removed cluster.Removals, seen []cluster.State) bool {
	record, roster := k.Record.Get(), k.Roster.Get()
	stored, err := k.State.Get().Open(record.Trust())
	if err != nil {
		return true
	}
	_, needed := stored.State.Next(record, sparingServers(removed, roster), seen)
	return needed || len(overdue(roster, removed)) > 0 || !reflect.DeepEqual(roster, k.tidy(roster, stored.State.Removed))
}

func (k Keeper) next(old cluster.SignedState, roster cluster.Roster, removed cluster.Removals, seen []cluster.State) (cluster.SignedState, error) {
	record := k.Record.Get()
	stored, err := old.Open(record.Trust())
	if err != nil && !old.IsZero() {
		return old, err
	}
	next, needed := stored.State.Next(record, sparingServers(removed, roster), seen)
	if !needed {
		return old, nil
	}
	return record.SignState(next)
}

// sparingServers leaves out the servers that the roster lists. One is barred only once the datastore has let go of it.
func sparingServers(removed cluster.Removals, roster cluster.Roster) cluster.Removals {
	for _, server := range roster.Servers() {
		removed = removed.Without(server.Member)
	}
	return removed
}

// overdue returns the members that were removed, though the roster has forgotten it.
func overdue(roster cluster.Roster, removed cluster.Removals) (ids []identity.ID) {
	for _, e := range roster.Entries {
		if !e.Leaving && removed.Has(e.Member) {
			ids = append(ids, e.ID())
		}
	}
	return ids
}

func (k Keeper) tidy(roster cluster.Roster, stored cluster.Removals) cluster.Roster {
	if k.Book.AllKeepState() {
		return roster.Compacted(stored)
	}
	if slices.ContainsFunc(k.Book.Peers(), func(p addrbook.Peer) bool { return p.IsServer() && !p.Capabilities.Has(cluster.KeepsState) }) {
		return roster.Unnumbered()
	}
	return roster
}

// Refresh has the book bar every member that a roster which was read before may have forgotten. A server that was off for
// long would otherwise take those in its book for members that the roster has lost.
func (k Keeper) Refresh(ctx context.Context) error {
	signed, err := k.State.Fetch(ctx)
	if err == nil {
		k.Book.Accept(signed)
	}
	return err
}
