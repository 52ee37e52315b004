package cluster

import (
	"math"

	"rove/internal/cluster/identity"
)

// Promote makes an agent a server with a seat. It keeps its key, name and pod ranges, and so its Node. Asking again
// changes nothing.
func (r Roster) Promote(id identity.ID) (Roster, error) {
	entry, listed := r.ByID(id)
	switch {
	case !listed || entry.Leaving:
		return r, Refuse(Conflict, "that node is no longer a member")
	case entry.IsServer():
		return r, nil
	case r.LastSeat == math.MaxUint16:
		return r, Refuse(Conflict, "this cluster has given out all %d of its seats for servers", r.LastSeat)
	}
	r.LastSeat++
	return r.Edit(id, func(e *Entry) {
		e.Role = Server
		e.Seat = r.LastSeat
	}), nil
}
