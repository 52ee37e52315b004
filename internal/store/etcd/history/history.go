// Package history tells when a server's disk was put back to an earlier copy, and decides who gives way. Raft cannot
// bear a voter that has forgotten what it acknowledged, so such a server's etcd must not meet the others'.
//
// Each server notes, beside etcd's data, the runs in which its etcd had a leader and how far each got. Servers pass
// these notes around. A disk that lacks what others have noted of it went back in time. The package only decides.
package history

import (
	"cmp"
	"maps"
	"slices"

	"rove/internal/cluster/identity"
)

// remembered is how many runs are kept. A server that has had more unseen is taken at its word.
const remembered = 32

// Run is one start of a server in which its etcd had a leader.
type Run struct {
	// N counts a server's runs, and ID tells apart two that have the same count.
	N  uint64 `json:"n"`
	ID string `json:"id"`
	// Index is the raft index that it had applied when it was last noted.
	Index uint64 `json:"index"`
}

// Runs are one server's, the oldest first.
type Runs []Run

func (r Runs) last() Run {
	if len(r) == 0 {
		return Run{}
	}
	return r[len(r)-1]
}

// Relation is how one history stands to another.
type Relation string

// The relations.
const (
	Together Relation = "together"
	// Behind has forgotten a part of the other, and has not gone on since.
	Behind Relation = "behind"
	Ahead  Relation = "ahead"
	// Forked have each gone their own way.
	Forked Relation = "forked"
)

func (r Runs) relate(other Runs) Relation {
	own, theirs := r.last(), other.last()
	order := cmp.Or(cmp.Compare(own.N, theirs.N), cmp.Compare(own.Index, theirs.Index))
	switch {
	case own == theirs:
		return Together
	case order <= 0 && r.leadsTo(other):
		return Behind
	case order > 0 && other.leadsTo(r):
		return Ahead
	}
	return Forked
}

func (r Runs) leadsTo(later Runs) bool {
	own := r.last()
	i := slices.IndexFunc(later, func(run Run) bool { return run.N == own.N })
	return i < 0 || later[i].ID == own.ID && later[i].Index >= own.Index
}

// History is what one server knows of every server's runs. Its methods return a changed copy.
type History map[identity.ID]Runs

func (h History) with(id identity.ID, runs Runs) History {
	next := History{id: runs[max(0, len(runs)-remembered):]}
	for other, known := range h {
		if other != id {
			next[other] = known
		}
	}
	return next
}

// Note records that a server's run has come as far as index.
func (h History) Note(server identity.ID, run string, index uint64) History {
	runs := slices.Clone(h[server])
	if last := runs.last(); last.ID == run {
		runs[len(runs)-1].Index = max(last.Index, index)
		return h.with(server, runs)
	}
	return h.with(server, append(runs, Run{N: runs.last().N + 1, ID: run, Index: index}))
}

// Renew starts a server's runs afresh, once it has copied all the data from the others. The count jumps, so that
// the new runs follow whatever anyone remembers of the old.
func (h History) Renew(server identity.ID, run string) History {
	return h.with(server, Runs{{N: h[server].last().N + 2*remembered, ID: run}})
}

// Merge adds what another history knows more of.
func (h History) Merge(other History) History {
	for id, runs := range other {
		if h[id].relate(runs) == Behind {
			h = h.with(id, runs)
		}
	}
	return h
}

// WithRunsOf returns h with the runs that other has for one server.
func (h History) WithRunsOf(server identity.ID, other History) History {
	return h.with(server, other[server])
}

// Only leaves out the servers that are not kept.
func (h History) Only(kept []identity.ID) History {
	next := maps.Clone(h)
	maps.DeleteFunc(next, func(id identity.ID, _ Runs) bool { return !slices.Contains(kept, id) })
	return next
}
