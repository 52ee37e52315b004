package cluster

import (
	"slices"

	"rove/internal/cluster/identity"
)

// Readmit lists a member again that this roster has lost, as when its datastore went back to before that joined.
func (r Roster) Readmit(m Member) (Roster, error) {
	if _, listed := r.ByID(m.ID()); listed {
		return r, nil
	}
	if slices.Contains(r.Removed, m.ID()) {
		return r, m.Barred()
	}
	if holder, clash := r.find(m.clashes); clash {
		return r, Refuse(NameTaken, "the name, pod range or seat of %s has since been given to %s", m.Name, holder.Name)
	}
	return r.list(m), nil
}

func (m Member) clashes(e Entry) bool {
	return e.Name == m.Name || e.PodRange() == m.PodRange() || m.IsServer() && e.Seat == m.Seat
}

// Sighting is a node that holds a membership certificate, as an address book has it.
type Sighting struct {
	Claim
	// Live is whether it is linked to a server now.
	Live bool
}

// Accounting lists each agent that is unknown here, as after a restore from before it joined. If its name or pod range is
// another's, one of the two is removed. A server that is unknown is left alone: it may be this roster that is stale.
func (r Roster) Accounting(seen []Sighting) Roster {
	listed := map[identity.ID]bool{}
	for _, e := range r.Entries {
		listed[e.ID()] = true
	}
	sightings := map[identity.ID]Sighting{}
	var unknown []Sighting
	for _, s := range seen {
		sightings[s.ID()] = s
		if !listed[s.ID()] && !slices.Contains(r.Removed, s.ID()) {
			unknown = append(unknown, s)
		}
	}
	maybeStale := slices.ContainsFunc(unknown, Sighting.IsServer)
	for _, s := range unknown {
		holders := slices.DeleteFunc(slices.Clone(r.Entries), func(e Entry) bool { return !s.clashes(e) })
		switch {
		case s.IsServer():
		case len(holders) == 0:
			r = r.list(s.Member)
		case maybeStale || !s.Live:
		case slices.ContainsFunc(holders, func(e Entry) bool { return e.IsServer() || sightings[e.ID()].outranks(s) }):
			r = r.Remove(s.ID())
		default:
			for _, holder := range holders {
				r = r.Remove(holder.ID())
			}
			r = r.list(s.Member)
		}
	}
	return r
}

// outranks reports whether a listed agent keeps what a live but unknown one claims too: if it is running, or joined
// after a later restore. Otherwise it is most likely one that was removed after the snapshot, and so made room.
func (s Sighting) outranks(claimant Sighting) bool { return s.Live || s.Epoch > claimant.Epoch }

func (r Roster) list(m Member) Roster {
	r.Entries = append(slices.Clone(r.Entries), Entry{Member: m})
	r.LastSeat = max(r.LastSeat, m.Seat)
	return r
}
