package mesh

import (
	"slices"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
)

const (
	// rushSize is how many nodes have to link within one pace for a rush. A small cluster therefore has none.
	rushSize = 20
	// longestRush, in paces, bounds the wait for news while links keep failing.
	longestRush = 20
	// turns is how many agents a server brings up to date at once. More would fill its memory, and delay its heartbeats.
	turns = 16
)

// arrivals are the latest links of different nodes, and the last rush that they made.
type arrivals struct {
	latest []arrival
	// began is when they came fast enough for a rush, and slows is when they no longer will have.
	began, slows time.Time
}

type arrival struct {
	id identity.ID
	at time.Time
}

// add returns when the rush ends, which is no later than next if there is none.
func (a *arrivals) add(next arrival, pace time.Duration) (ends time.Time) {
	a.latest = slices.DeleteFunc(a.latest, func(old arrival) bool { return old.id == next.id })
	a.latest = append(a.latest, next)
	if len(a.latest) < rushSize {
		return next.at
	}
	a.latest = a.latest[len(a.latest)-rushSize:]
	if !next.at.Before(a.slows) {
		a.began = next.at
	}
	a.slows = a.latest[0].at.Add(pace)
	if limit := a.began.Add(longestRush * pace); limit.Before(a.slows) {
		return limit
	}
	return a.slows
}

// rush is a time in which many agents link at once. Telling each of all the others would take the processor from their
// handshakes, so a server does that afterwards. It notifies when one ends.
type rush struct {
	observe.Signal
	mu       sync.Mutex
	arrivals arrivals
	ends     time.Time
	ending   *time.Timer
}

func (r *rush) arrive(id identity.ID, pace time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	ends := r.arrivals.add(arrival{id, now}, pace)
	if !ends.After(now) {
		return
	}
	if r.ending != nil {
		r.ending.Stop()
	}
	r.ends = ends
	r.ending = time.AfterFunc(ends.Sub(now), r.Notify)
}

// awaitTurn returns when an agent's new link may compare books. The turn lasts until the agent has been told all that it
// lacks, or for the least patience if it is slow.
func (m *Mesh) awaitTurn(l *link.Link, infos *addrbook.Exchange) error {
	calm := func() error { return observe.Until(l.Life(), func() bool { return !m.rush.delays(l.Peer) }, &m.rush) }
	// The end of a rush wakes links in any order, so each server begins with other agents, and few are told twice.
	if err := calm(); err != nil {
		return err
	}
	if err := m.turns.Acquire(l.Life(), 1); err != nil {
		return err
	}
	err := calm()
	go func() {
		defer m.turns.Release(1)
		select {
		case <-infos.CaughtUp():
		case <-l.Life().Done():
		case <-time.After(link.LeastPatience):
		}
	}()
	return err
}

// delays reports whether a peer's node infos have to wait. A server's never do.
func (r *rush) delays(peer link.Peer) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return !peer.IsServer() && time.Now().Before(r.ends)
}
