package podprobe

import (
	"net/netip"
	"time"

	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
)

// grace is how long a failure has to last to be reported. It is more than a move takes, or the news that a peer is off.
const grace = 5 * time.Second

// The pauses between rounds: while all is well, while a failure stands, and while one may be passing.
const (
	idlePause    = 10 * time.Second
	failingPause = 3 * time.Second
	doubtPause   = time.Second
)

// outcome is that of one round.
type outcome struct {
	began, ended time.Time
	// starting means that the node itself was not tried. Otherwise fault is what its pods lack there.
	starting bool
	fault    error
	// untold means that the node did not know whom to try.
	untold  bool
	reached map[identity.ID]bool
}

// streak is a check's failures since it last passed.
type streak struct {
	since   time.Time
	lasting bool
}

// failed returns the streak after one more failure. A single round is never enough, since the machine may have slept through it.
func (s streak) failed(o outcome) streak {
	if s.since.IsZero() {
		return streak{o.began, s.lasting}
	}
	return streak{s.since, s.lasting || o.ended.Sub(s.since) >= grace}
}

func (s streak) inDoubt() bool { return !s.since.IsZero() && !s.lasting }

// findings tells failures that last from those that pass.
type findings struct {
	last    outcome
	node    streak
	peers   map[identity.ID]streak
	settled bool
}

// follow forgets the peers that have left the sample. One that is new, and beyond this node's NAT, is unreached until it
// is reached. Otherwise the node would take pods in its first seconds.
func (f *findings) follow(sample []peer, nat netip.Addr) {
	peers := map[identity.ID]streak{}
	for _, p := range sample {
		s, known := f.peers[p.id]
		if !known {
			s.lasting = nat.IsValid() && nat != p.nat
		}
		peers[p.id] = s
	}
	f.peers = peers
}

// note takes in a round over the sample that was last followed.
func (f *findings) note(sample []peer, o outcome) {
	f.last = o
	if o.fault == nil {
		f.node = streak{}
	} else {
		f.node = f.node.failed(o)
	}
	for _, p := range sample {
		var s streak
		if !o.reached[p.id] {
			s = f.peers[p.id].failed(o)
			// The peer has waited out the grace, and a verdict should not rest on its word alone.
			s.lasting = s.lasting || p.accuses
		}
		f.peers[p.id] = s
	}
	f.settled = f.settled || !f.inDoubt()
}

func (f *findings) inDoubt() bool {
	for _, s := range f.peers {
		if s.inDoubt() {
			return true
		}
	}
	return f.last.starting || f.last.untold || f.node.inDoubt()
}

// fault returns what pods lack on the node itself, if that has lasted.
func (f *findings) fault() error {
	if !f.node.lasting {
		return nil
	}
	return f.last.fault
}

func (f *findings) report(sample []peer) addrbook.Probe {
	probe := addrbook.Probe{Settled: f.settled, Faulty: f.node.lasting}
	for _, p := range sample {
		if f.peers[p.id].lasting {
			probe.Unreached = append(probe.Unreached, p.id)
		}
	}
	return probe
}

func (f *findings) pause() time.Duration {
	if f.inDoubt() || f.node.lasting {
		return doubtPause
	}
	for _, s := range f.peers {
		if s.lasting {
			return failingPause
		}
	}
	return idlePause
}
