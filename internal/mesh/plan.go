package mesh

import (
	"net/netip"
	"slices"
	"time"

	"rove/internal/base/wellknown"
	"rove/internal/cluster/identity"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
)

// stagger is the head start that each candidate has on the next, so that of two paths that both work
// the same one wins every time.
const stagger = 100 * time.Millisecond

// situation is all that the plans depend on.
type situation struct {
	own   addrbook.Entry
	peers []addrbook.Peer
	// dialled has an entry for each server that this node has a link to.
	dialled map[identity.ID]path
	// linked holds the peers with a link, whoever dialled it.
	linked map[identity.ID]bool
	// justStarted makes a server call on its peers even if it has not moved. They may know of a restore.
	justStarted bool
}

// lostServers returns the servers that this node has no link of its own to.
func (s situation) lostServers() []addrbook.Peer {
	return slices.DeleteFunc(slices.Clone(s.peers), func(p addrbook.Peer) bool {
		_, has := s.dialled[p.ID()]
		return has || !p.IsServer()
	})
}

// targets returns each host:port worth dialling, with how long to let better ones go first. Whoever
// answers is taken, so a wrong one costs one dial.
func (s situation) targets(hints []string) map[string]time.Duration {
	targets := map[string]time.Duration{}
	add := func(after time.Duration, list ...string) {
		for i, target := range list {
			wait := after + time.Duration(min(i, 3))*stagger
			if old, ok := targets[target]; !ok || wait < old {
				targets[target] = wait
			}
		}
	}
	add(0, hints...)
	lost := s.lostServers()
	for _, p := range lost {
		if p.Worked.IsValid() {
			add(0, p.Worked.String())
		}
		add(stagger, p.Direct()...)
		add(4*stagger, p.Named()...)
	}
	if len(lost) > 0 || len(s.dialled) == 0 {
		add(2*stagger, s.own.Seeds...)
	}
	for _, p := range s.peers {
		if len(lost) > 0 {
			add(4*stagger, p.Seeds...)
		}
		// The wait lets the server first settle on the interface on which the link arrived.
		if now, has := s.dialled[p.ID()]; has {
			add(10*stagger, slices.DeleteFunc(p.Direct(), func(target string) bool {
				at, _ := netip.ParseAddrPort(target)
				return pathTo(p.Entry, at) <= now
			})...)
		}
	}
	return targets
}

// beaconTargets returns where to send beacons: nowhere, unless this node has lost a server, or is a
// server that has started or moved since it was last linked with a peer.
func (s situation) beaconTargets(host nodeip.Snapshot) (targets []netip.Addr) {
	lostServer := len(s.lostServers()) > 0
	for _, p := range s.peers {
		if lostServer || s.own.IsServer() && !s.linked[p.ID()] && (p.Knows != s.own.Address || s.justStarted) {
			targets = append(targets, p.Addresses...)
			if p.Worked.IsValid() {
				targets = append(targets, p.Worked.Addr())
			}
			for _, addr := range append(s.own.Chosen(), p.Addresses...) {
				targets = append(targets, host.Everyone(wellknown.FamilyOf(addr))...)
			}
		}
	}
	slices.SortFunc(targets, netip.Addr.Compare)
	return slices.Compact(targets)
}

// redial is the pause before another try. Looking for a better way to a linked server is not urgent.
func (s situation) redial(failing time.Duration) time.Duration {
	if len(s.dialled) > 0 && len(s.lostServers()) == 0 {
		return max(pause(failing), min(failing/10, 30*time.Second))
	}
	return pause(failing)
}

// pause is the time between two tries of something that has been failing for so long.
func pause(failing time.Duration) time.Duration {
	return min(300*time.Millisecond+failing/30, 3*time.Second)
}
