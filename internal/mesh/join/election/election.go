// Package election picks the first server among new ones. It only decides: the caller carries ballots
// between servers, and makes each durable before showing it to anyone.
//
// A vote is for one round of one candidate, and only that candidate's moving on to a later round releases
// it. Two winners would so need two disjoint sets of N voters, which fewer than 2N servers cannot make.
package election

import (
	"maps"
	"slices"

	"rove/internal/cluster/identity"
)

// Vote is a promise to one round of one candidate. The zero value is no vote.
type Vote struct {
	For   identity.ID `json:"for"`
	Round uint64      `json:"round"`
}

// Ballot is a server's whole state. The zero value is that of a new one.
type Ballot struct {
	// Round counts this server's aborts as a candidate.
	Round uint64 `json:"round"`
	Vote  Vote   `json:"vote,omitzero"`
	// Won is final.
	Won bool `json:"won,omitempty"`
}

// Step returns self's next ballot, given the ballots lately heard from other new servers, which may be
// out of date.
func (b Ballot) Step(self identity.ID, expect int, heard map[identity.ID]Ballot) Ballot {
	if b.Won {
		return b
	}
	if candidate, ok := heard[b.Vote.For]; ok && candidate.Round > b.Vote.Round {
		b.Vote = Vote{}
	}
	mine, votes := Vote{self, b.Round}, 0
	for _, other := range heard {
		if other.Vote == mine {
			votes++
		}
	}
	lowest := slices.Min(append(slices.Collect(maps.Keys(heard)), self))

	switch promisedAway := b.Vote != (Vote{}) && b.Vote != mine; {
	case b.Vote == mine && votes+1 >= expect:
		b.Won = true
	case (lowest != self || promisedAway) && (votes > 0 || b.Vote == mine):
		// Abort: votes for this server can no longer win, and another needs them.
		if b.Round++; b.Vote == mine {
			b.Vote = Vote{}
		}
	case b.Vote == (Vote{}) && len(heard)+1 >= expect:
		if b.Vote = mine; lowest != self {
			b.Vote = Vote{lowest, heard[lowest].Round}
		}
	}
	return b
}
