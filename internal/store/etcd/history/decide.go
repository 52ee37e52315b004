package history

import (
	"cmp"
	"slices"

	"rove/internal/cluster/identity"
)

// Report is what a server says of its data.
type Report struct {
	ID      identity.ID `json:"id"`
	History History     `json:"history"`
	// Joining means that it has no vote, and so cannot have forgotten one.
	Joining bool `json:"joining,omitempty"`
	// Forgot means that its etcd itself has found acknowledged entries missing.
	Forgot bool `json:"forgot,omitempty"`
	// Quorum is whether its etcd has a leader.
	Quorum bool `json:"quorum,omitempty"`
	// Servers and LastSeat are its roster's. The seat rises with each server that joins.
	Servers  []identity.ID `json:"servers"`
	LastSeat uint16        `json:"lastSeat"`
}

// Relate returns how r stands to other. Their etcds may meet only if they are together.
func (r Report) Relate(other Report) Relation {
	for id, runs := range r.History {
		joining := id == r.ID && r.Joining || id == other.ID && other.Joining
		if !joining && runs.relate(other.History[id]) == Forked {
			return Forked
		}
	}
	switch behind, ahead := r.lacks(other), other.lacks(r); {
	case behind && ahead:
		return Forked
	case behind:
		return Behind
	case ahead:
		return Ahead
	}
	return Together
}

// lacks reports whether other has seen r go further than r remembers.
func (r Report) lacks(other Report) bool {
	return !r.Joining && r.History[r.ID].relate(other.History[r.ID]) == Behind
}

// Verb is what a server does about its history.
type Verb string

// The verbs.
const (
	Stay Verb = "stay"
	// Yield sets its data aside, and copies that of a server with quorum.
	Yield Verb = "yield"
	// CatchUp keeps its data, and lets raft bring that up to date from the newest.
	CatchUp Verb = "catch up"
)

// Decision is a verb, and the server that it follows.
type Decision struct {
	Verb Verb
	To   identity.ID
}

// Decide returns what a server does, given the reports of the servers that it has links to.
func Decide(self Report, peers []Report) Decision {
	if self.Joining {
		return Decision{Verb: Stay}
	}
	for _, peer := range peers {
		if yields(self, peer, peers) {
			return Decision{Yield, peer.ID}
		}
	}
	if newest, ok := catchesUp(self, peers); ok {
		return Decision{CatchUp, newest}
	}
	return Decision{Verb: Stay}
}

func yields(self, peer Report, peers []Report) bool {
	apart := self.Relate(peer) != Together
	switch {
	case !peer.Quorum || peer.Joining:
		return false
	case !apart:
		return self.Forgot
	case peer.LastSeat > self.LastSeat:
		return true // even with a quorum of its own: it is from before the cluster grew
	case self.Quorum:
		return false
	case peer.LastSeat == self.LastSeat && slices.Contains(peer.Servers, self.ID):
		return true
	}
	// The peer's quorum is of fewer servers than this one knows, so it counts only if it is a majority of those too.
	sided := count(peers, func(p Report) bool {
		return slices.Contains(self.Servers, p.ID) && !p.Joining && p.Relate(peer) == Together && p.Relate(self) != Together
	})
	return sided >= majority(self)
}

// catchesUp is for servers that went back by different amounts, and of which no majority is together. If all are
// there, the newest and just enough of the next newest meet: no leader can then be elected without the newest's data.
func catchesUp(self Report, peers []Report) (newest identity.ID, ok bool) {
	all := slices.DeleteFunc(append([]Report{self}, peers...), func(r Report) bool { return !slices.Contains(self.Servers, r.ID) })
	if len(all) != len(self.Servers) || !slices.ContainsFunc(all, self.lacks) {
		return "", false
	}
	all = slices.DeleteFunc(all, func(r Report) bool { return r.Joining })
	for _, r := range all {
		together := count(all, func(other Report) bool { return r.Relate(other) == Together })
		forked := slices.ContainsFunc(all, func(other Report) bool { return r.Relate(other) == Forked })
		if r.Quorum || r.LastSeat != self.LastSeat || forked || together >= majority(self) {
			return "", false
		}
	}
	slices.SortFunc(all, func(a, b Report) int {
		return cmp.Or(cmp.Compare(b.History[b.ID].last().Index, a.History[a.ID].last().Index), cmp.Compare(a.ID, b.ID))
	})
	place := slices.IndexFunc(all, func(r Report) bool { return r.ID == self.ID })
	return all[0].ID, place < majority(self)
}

func majority(r Report) int { return len(r.Servers)/2 + 1 }

func count(reports []Report, match func(Report) bool) (n int) {
	for _, r := range reports {
		if match(r) {
			n++
		}
	}
	return n
}
