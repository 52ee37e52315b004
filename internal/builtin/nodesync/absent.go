package nodesync

import (
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
)

// Absences counts for how long each agent has been out of reach. Only time that this server has watched
// counts, so an outage of the servers removes nobody.
type Absences map[identity.ID]time.Time

// Overdue returns the agents that have been away for longer than limit.
func (a Absences) Overdue(now time.Time, roster cluster.Roster, seen func(identity.ID) bool, limit time.Duration) (overdue []cluster.Entry) {
	for _, e := range roster.Entries {
		switch since, away := a[e.ID()]; {
		case e.IsServer() || seen(e.ID()):
			delete(a, e.ID())
		case !away:
			a[e.ID()] = now
		case now.Sub(since) > limit:
			overdue = append(overdue, e)
		}
	}
	return overdue
}
