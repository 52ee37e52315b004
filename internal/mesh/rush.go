package mesh

import (
	"context"
	"slices"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
)

const (
	// rushSize is how many agents have to link within one pace for a rush. A small cluster therefore has none.
	rushSize = 20
	// longestWait, in paces, is how long a link gives way to a rush, which need not end while others keep failing.
	longestWait = 20
	// turns is how many agents a server brings up to date at once. More would fill its memory, and delay its heartbeats.
	turns = 16
)

type arrival struct {
	id identity.ID
	at time.Time
}

// arrivals are the latest links of different agents, oldest first.
type arrivals []arrival

func (a arrivals) with(next arrival) arrivals {
	a = slices.DeleteFunc(slices.Clone(a), func(old arrival) bool { return old.id == next.id })
	a = append(a, next)
	return a[max(len(a)-rushSize, 0):]
}

// rushEnds returns when these will have ceased to be a rush. That is in the past if they are none.
func (a arrivals) rushEnds(pace time.Duration) time.Time {
	if len(a) < rushSize {
		return time.Time{}
	}
	return a[0].at.Add(pace)
}

// rush is a time in which many agents link at once. Telling each of all the others would take the processor from the
// handshakes of the rest, so a server does that afterwards. It notifies when one ends.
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
	r.arrivals = r.arrivals.with(arrival{id, time.Now()})
	ends := r.arrivals.rushEnds(pace)
	if time.Until(ends) <= 0 {
		return
	}
	if r.ending != nil {
		r.ending.Stop()
	}
	r.ends = ends
	r.ending = time.AfterFunc(time.Until(ends), r.Notify)
}

func (r *rush) over() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return time.Until(r.ends) <= 0
}

// firstInLine reports whether l is the oldest of an agent's links that waits. One agent must not hold every turn.
func firstInLine(l *link.Link, ofAgent []Linked) bool {
	first := slices.IndexFunc(ofAgent, func(other Linked) bool { return other.queued })
	return first < 0 || ofAgent[first].Link == l
}

// awaitTurn returns when an agent's new link may compare books, or has died. The turn lasts until the agent has been
// told all that it lacks, or for the least patience if it is slow.
func (m *Mesh) awaitTurn(l *link.Link, infos *addrbook.Exchange) error {
	if err := observe.Until(l.Life(), func() bool { return firstInLine(l, m.linksWith(l.ID)) }, m); err != nil {
		return err
	}
	pace := m.Book.Pace()
	m.rush.arrive(l.ID, pace)
	givingWay, cancel := context.WithTimeout(l.Life(), longestWait*pace)
	defer cancel()
	// The end of a rush wakes links in any order, so each server begins with other agents, and few are told twice.
	_ = observe.Until(givingWay, m.rush.over, &m.rush)
	if err := m.turns.Acquire(l.Life(), 1); err != nil {
		return err
	}
	// Another may have begun meanwhile.
	_ = observe.Until(givingWay, m.rush.over, &m.rush)
	go func() {
		defer m.turns.Release(1)
		select {
		case <-infos.CaughtUp():
		case <-l.Life().Done():
		case <-time.After(link.LeastPatience):
		}
	}()
	return nil
}
