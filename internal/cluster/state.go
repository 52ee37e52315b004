package cluster

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
)

// State is what is true of the whole cluster, and what every node has to know. It holds no secret.
type State struct {
	Cluster ID `json:"cluster"`
	// Epoch and then Version order a cluster's states.
	Epoch   uint64 `json:"epoch"`
	Version uint64 `json:"version"`

	Addons   Addons        `json:"addons,omitzero"`
	Backend  BackendChoice `json:"backend,omitzero"`
	Removed  Removals      `json:"removals,omitzero"`
	Frontend Frontend      `json:"frontend,omitzero"`
	Images   Images        `json:"images,omitzero"`

	unknown unknownFields
}

// Compare orders two states, the older first.
func (s State) Compare(other State) int {
	return cmp.Or(cmp.Compare(s.Epoch, other.Epoch), cmp.Compare(s.Version, other.Version))
}

// Next returns the state that should follow the stored one, s, and whether there is any need of it.
//
// seen are states that nodes hold. If the datastore has gone back in time, one may outrank s, and then has to be outranked in turn.
func (s State) Next(record Record, removed Removals, seen []State) (next State, needed bool) {
	next = s
	next.Cluster = record.ID()
	next.Epoch = record.Epoch
	// The record is where servers agree on add-ons. This server's copy of it may be behind.
	if record.Settings.Addons.Revision >= s.Addons.Revision {
		next.Addons = record.Settings.Addons
	}
	if record.Settings.Changed.Revision >= s.Backend.Revision {
		next.Backend = record.Settings.Changed
	}
	if record.Settings.Frontend.Revision >= s.Frontend.Revision {
		next.Frontend = record.Settings.Frontend
	}
	if !s.Removed.Covers(removed) {
		next.Removed = s.Removed.Union(removed)
	}
	needed = !next.same(s)
	for _, other := range seen {
		if other.Epoch == next.Epoch && other.Version >= s.Version && !other.same(s) {
			needed = true
			next.Version = max(next.Version, other.Version)
		}
	}
	next.Version++
	return next, needed
}

func (s State) same(other State) bool {
	// An empty map and none are alike once they are written.
	for _, state := range []*State{&s, &other} {
		if len(state.Addons.Off) == 0 {
			state.Addons.Off = nil
		}
	}
	return reflect.DeepEqual(s, other)
}

// SignedState is a state as it is stored and as it travels. The zero value stands for none.
type SignedState struct {
	Text      string `json:"state"`
	Signature []byte `json:"signature"`
}

const statePurpose = "cluster state v1"

// SignState signs s with the cluster CA.
func (r Record) SignState(s State) (SignedState, error) {
	text, err := json.Marshal(s)
	if err != nil {
		return SignedState{}, err
	}
	signature, err := r.CAs.Serving.SignFor(statePurpose, text)
	return SignedState{Text: string(text), Signature: signature}, err
}

// IsZero reports whether there is no state.
func (s SignedState) IsZero() bool { return s.Text == "" }

// Open returns the state, if it is that of the trusted cluster.
func (s SignedState) Open(trust Trust) (VerifiedState, error) {
	verified := VerifiedState{Signed: s}
	if !trust.CA.Verify(statePurpose, []byte(s.Text), s.Signature) {
		return VerifiedState{}, errors.New("the cluster state is not signed by this cluster's CA")
	}
	if err := json.Unmarshal([]byte(s.Text), &verified.State); err != nil {
		return VerifiedState{}, err
	}
	if verified.State.Cluster != trust.ID() {
		return VerifiedState{}, errors.New("the cluster state is another cluster's")
	}
	return verified, nil
}

// VerifiedState is a state whose signature was checked.
type VerifiedState struct {
	State  State
	Signed SignedState
}

// MaxStates bounds a History.
const MaxStates = 4

// History is the newest state, followed by any older one with a removal that the newer lack. Only a datastore that has
// gone back in time forgets a removal, and such a state is the proof with which to remind it.
type History []VerifiedState

// With returns the history once it has seen s.
func (h History) With(s VerifiedState) History {
	if slices.ContainsFunc(h, func(held VerifiedState) bool { return held.Signed.Text == s.Signed.Text }) {
		return h
	}
	all := append(slices.Clone(h), s)
	slices.SortStableFunc(all, func(a, b VerifiedState) int { return b.State.Compare(a.State) })
	kept, known := History{all[0]}, all[0].State.Removed
	for _, older := range all[1:] {
		if len(kept) < MaxStates && !known.Covers(older.State.Removed) {
			kept = append(kept, older)
			known = known.Union(older.State.Removed)
		}
	}
	return kept
}
