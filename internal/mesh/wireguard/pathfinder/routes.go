package pathfinder

import (
	"net/netip"
	"slices"
	"time"

	"rove/internal/cluster/identity"
	"rove/internal/mesh/wireguard/frame"
	"rove/internal/mesh/wireguard/plan"
)

// Leads reports whether a peer has lately answered at the end of a leg. Frames from anywhere else are not relayed.
func (f *Finder) Leads(now time.Time, leg Leg, to frame.Tag) bool {
	p := f.peers[to]
	return p != nil && p.trials[Way{Leg: leg}].trusted(now)
}

// Best returns the way for a peer's traffic, and since when it has worked. That is zero if it does not.
func (f *Finder) Best(to frame.Tag) (_ Way, since time.Time) {
	if p := f.peers[to]; p != nil {
		return p.best.Way, p.best.since
	}
	return Way{}, time.Time{}
}

// Hop returns the leg that leads to a peer with no relay, or one that is not valid.
func (f *Finder) Hop(to frame.Tag) Leg {
	if p := f.peers[to]; p != nil {
		return p.hop.Leg
	}
	return Leg{}
}

// FirstLeg returns the leg with which a way begins.
func (f *Finder) FirstLeg(way Way) Leg {
	if way.Relayed() {
		return f.Hop(way.Via)
	}
	return way.Leg
}

// Paths describes the path to each peer that ranges are routed to.
func (f *Finder) Paths() map[identity.ID]plan.Path {
	obstacle := f.ownObstacle()
	paths := map[identity.ID]plan.Path{}
	for _, p := range f.peers {
		if p.tunnelled() {
			paths[p.ID] = f.describe(p, obstacle)
		}
	}
	return paths
}

var kinds = [...]plan.Kind{onLAN: plan.LAN, direct: plan.Direct, relayed: plan.Relayed, overTCP: plan.TCP, relayedOverTCP: plan.Relayed}

func (f *Finder) describe(p *peer, own plan.Obstacle) plan.Path {
	path := plan.Path{Kind: plan.None}
	if p.best.up() {
		t := p.trials[p.best.Way]
		path = plan.Path{Kind: kinds[t.rank], Endpoint: f.FirstLeg(p.best.Way).Addr, RoundTrip: t.roundTrip}
	}
	if relay := f.peers[p.best.Via]; relay != nil && p.best.up() {
		path.Relay = relay.ID
	}
	switch {
	case p.best.up() && p.best.Direct():
	case own != "":
		path.Obstacle = own
	case changesPort(p.seenAt, p.Port):
		path.Obstacle = plan.PeerNAT
	default:
		path.Obstacle = plan.Unanswered
	}
	return path
}

// ownObstacle returns what stands between this node and any peer, if anything does.
func (f *Finder) ownObstacle() plan.Obstacle {
	if changesPort(f.seenAt(), f.plan.Port) {
		return plan.OwnNAT
	}
	for _, p := range f.peers {
		if p.hop.up() && p.hop.Direct() {
			return ""
		}
	}
	return plan.NoUDP
}

func changesPort(seenAt []netip.AddrPort, port uint16) bool {
	return slices.ContainsFunc(seenAt, func(at netip.AddrPort) bool { return at.Port() != port })
}
