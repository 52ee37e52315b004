package mesh

import (
	"context"
	"slices"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
)

// Roll says which members are linked to a server. Every link is told of each change, so it names only those that
// are not: books are alike, and the list is empty while all is well, however large the cluster.
type Roll struct {
	Absent []identity.ID `json:"absent,omitempty"`
}

func rollOf(members []addrbook.Peer, linked map[identity.ID]bool) *Roll {
	roll := &Roll{}
	for _, p := range members {
		if id := p.ID(); !linked[id] {
			roll.Absent = append(roll.Absent, id)
		}
	}
	return roll
}

// answered reports whether a member of the book was there. Nobody was at a roll that has not been called.
func (r *Roll) answered(id identity.ID) bool { return r != nil && !slices.Contains(r.Absent, id) }

// gatherFor is how long changes gather, for each link that has to be told of them.
const gatherFor = time.Millisecond

func (m *Mesh) callRoll(ctx context.Context) error {
	s := m.situation()
	m.roll.Set(rollOf(s.peers, s.linked))
	observe.Sleep(ctx, time.Duration(len(s.linked))*gatherFor)
	return nil
}

// Seen reports whether a member is linked to this node, or to a server that is.
func (m *Mesh) Seen(id identity.ID) bool {
	_, known := m.Book.Peer(id)
	return slices.ContainsFunc(m.Links(), func(l Linked) bool { return l.ID == id || known && l.Roll.answered(id) })
}
