package addrbook

import (
	"reflect"
	"slices"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
)

// Accept takes a cluster state from the datastore or from a server. Its removals count at once, even if it is an old one.
func (b *Book) Accept(signed cluster.SignedState) {
	s, news := b.open(signed)
	if !news {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	states := b.states.With(s)
	if reflect.DeepEqual(states, b.states) && b.removed.Covers(s.State.Removed) {
		return
	}
	b.states = states
	b.removed = b.removed.Union(s.State.Removed)
	b.purge()
}

// Consider takes a cluster state that an agent has kept. It changes nothing here: it may be from a time that the servers have
// gone back on, and bar one that the datastore needs. See Claimed.
func (b *Book) Consider(signed cluster.SignedState) {
	s, news := b.open(signed)
	epoch := b.Own().Epoch
	if !news || s.State.Epoch > epoch {
		return
	}
	if s.State.Epoch < epoch {
		// Whoever rebuilt the cluster chose its servers.
		for _, entry := range b.Entries() {
			if entry.IsServer() {
				s.State.Removed = s.State.Removed.Without(entry.Member)
			}
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reported = b.reported.With(s)
	b.Notify()
}

// open verifies a state, unless it is one that the book has accepted.
func (b *Book) open(signed cluster.SignedState) (_ cluster.VerifiedState, news bool) {
	if slices.ContainsFunc(b.States(), func(held cluster.SignedState) bool { return held.Text == signed.Text }) {
		return cluster.VerifiedState{}, false
	}
	s, err := signed.Open(b.membership.Trust)
	return s, err == nil
}

// stateOutranks reports whether a setting is to be taken from the newest state, rather than from the time of joining. A
// state of the epoch that the node joined in may be older than the record that admitted it.
func (b *Book) stateOutranks(revision func(cluster.State) uint64, joined uint64) bool {
	return len(b.states) > 0 && (b.states[0].State.Epoch > b.own.Epoch || revision(b.states[0].State) >= joined)
}

// States returns the cluster states to pass on, the newest first. See cluster.History.
func (b *Book) States() (states []cluster.SignedState) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, s := range b.states {
		states = append(states, s.Signed)
	}
	return states
}

// Claimed returns every removal and every state that this node has heard of, for a server to bring the datastore up to.
func (b *Book) Claimed() (removed cluster.Removals, states []cluster.State) {
	b.mu.Lock()
	defer b.mu.Unlock()
	removed = b.removed
	for _, s := range slices.Concat(b.states, b.reported) {
		states = append(states, s.State)
		if !removed.Covers(s.State.Removed) {
			removed = removed.Union(s.State.Removed)
		}
	}
	return removed, states
}

// Remove forgets members for good.
func (b *Book) Remove(removed cluster.Removals) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.removed.Covers(removed) {
		b.removed = b.removed.Union(removed)
		b.purge()
	}
}

// Removed returns the members that were removed.
func (b *Book) Removed() cluster.Removals {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.removed
}

// SetRoster shows a server's book the latest roster.
func (b *Book) SetRoster(roster cluster.Roster) {
	b.Remove(roster.Removals())
	b.mu.Lock()
	defer b.mu.Unlock()
	if !reflect.DeepEqual(b.roster, roster) {
		b.roster = roster
		b.Notify()
	}
}

// RemovedIDs returns the removed members whose IDs are known, which is all that a node without cluster.KeepsState can go by.
func (b *Book) RemovedIDs() []identity.ID {
	b.mu.Lock()
	defer b.mu.Unlock()
	return cluster.Removals{IDs: b.removed.IDs}.Union(cluster.Removals{IDs: b.roster.Removed}).IDs
}

// AllKeepState reports whether every member is known to have cluster.KeepsState. Until then servers also spread add-ons in
// their node info, and keep every removed ID in the roster.
func (b *Book) AllKeepState() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.peers {
		if !p.Capabilities.Has(cluster.KeepsState) {
			return false
		}
	}
	// Of those that have not been heard from, only one that was given a number has shown it.
	return !slices.ContainsFunc(b.roster.Entries, func(e cluster.Entry) bool {
		if e.Number != 0 {
			return false
		}
		_, heard := b.peers[e.ID()]
		return !heard && e.ID() != b.own.ID()
	})
}

// Addons returns which add-ons are disabled, as far as this node has heard.
func (b *Book) Addons() cluster.Addons {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.addons
}

// updateAddons goes by the cluster state, unless a server that cannot write that has changed them since. With nothing to go
// by, they stay as they were.
func (b *Book) updateAddons() {
	var newest *cluster.Addons
	if len(b.states) > 0 {
		newest = &b.states[0].State.Addons
	}
	for _, p := range b.peers {
		speaks := !p.Capabilities.Has(cluster.KeepsState) || len(b.states) == 0 && p.Addons.Off != nil
		if p.IsServer() && speaks && (newest == nil || p.Addons.Revision > newest.Revision) {
			newest = &p.Addons
		}
	}
	if newest != nil {
		b.addons = *newest
	}
}
