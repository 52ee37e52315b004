// Package pathfinder chooses the way to each peer, from the pings that come back. It only decides: the caller brings
// the time and the probes that arrive, and sends those that it is handed.
package pathfinder

import (
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"rove/internal/mesh/wireguard/frame"
	"rove/internal/mesh/wireguard/plan"
)

// maxSeenAt bounds the endpoints that a node tells of, and that it tries on a peer's word.
const maxSeenAt = 4

// Finder holds what one node knows of its paths.
type Finder struct {
	// Changes counts the times that a way was chosen or lost.
	Changes int

	began  time.Time
	plan   plan.Plan
	self   frame.Tag
	place  uint64
	peers  map[frame.Tag]*peer
	relays []*peer
}

// Errand is a probe to send.
type Errand struct {
	To    frame.Tag
	Way   Way
	Probe frame.Probe
}

// New returns a finder with no peers.
func New(now time.Time) *Finder { return &Finder{began: now, place: rand.Uint64()} }

// Follow takes a new plan, and reports whether the host has moved.
func (f *Finder) Follow(next plan.Plan) (moved bool) {
	// An address that is merely added, such as a temporary one, spoils no way.
	moved = slices.ContainsFunc(f.plan.Addrs, func(a netip.Prefix) bool { return !slices.Contains(next.Addrs, a) })
	if moved {
		f.place = rand.Uint64()
	}
	peers := map[frame.Tag]*peer{}
	f.relays = nil
	for _, planned := range next.Peers {
		tag := frame.TagOf(planned.ID)
		p := f.peers[tag]
		switch {
		case p == nil || p.Key != planned.Key:
			p = &peer{tag: tag, trials: map[Way]*trial{}}
		case moved:
			p.forget()
		case !slices.Equal(f.plan.Addrs, next.Addrs), !slices.Equal(p.UDP, planned.UDP), !slices.Equal(p.TCP, planned.TCP), !slices.Equal(p.Carries, planned.Carries):
			p.hurry()
		}
		p.Peer = planned
		peers[tag] = p
		if p.Relays {
			f.relays = append(f.relays, p)
		}
	}
	f.plan, f.self, f.peers = next, frame.TagOf(next.Self), peers
	f.Changes++
	return moved
}

// Tick returns the pings that are due.
func (f *Finder) Tick(now time.Time) (errands []Errand) {
	for _, p := range f.peers {
		f.choose(p, now)
		p.prune(now)
	}
	for _, p := range f.peers {
		ways := p.heartbeats(now)
		if p.searchDue(now) {
			ways = append(ways, f.candidates(p, now)...)
		}
		errands = append(errands, f.ping(p, now, ways...)...)
	}
	return errands
}

func (f *Finder) choose(p *peer, now time.Time) {
	hop := p.hop
	if !p.choose(now) {
		return
	}
	f.Changes++
	if p.Relays && p.hop != hop {
		// There is a new relay to try, or one less to count on.
		for _, other := range f.peers {
			if other != p && (!other.best.up() || !other.best.Direct()) {
				other.hurry()
			}
		}
	}
}

// candidates returns the ways that could be better than those in use.
func (f *Finder) candidates(p *peer, now time.Time) (ways []Way) {
	for _, addr := range slices.Concat(p.UDP, p.seenAt) {
		if f.outside(addr.Addr()) {
			ways = append(ways, Way{Leg: Leg{Addr: addr}})
		}
	}
	if p.trials[p.hop.Way].alive(now) && p.hop.Direct() {
		return ways
	}
	// UDP gets one search to itself, so that a LAN sees no needless connections.
	if !p.hop.up() && p.searches > 1 {
		for _, addr := range p.TCP {
			ways = append(ways, Way{Leg: Leg{Addr: addr, TCP: true}})
		}
	}
	for _, relay := range f.relays {
		if p.tunnelled() && relay != p && relay.hop.up() {
			ways = append(ways, Way{Via: relay.tag})
		}
	}
	return ways
}

// outside reports whether an address can be another host's, and is not behind the tunnel.
func (f *Finder) outside(addr netip.Addr) bool {
	// A zone is any text, which would reach WireGuard's configuration.
	if addr.Zone() != "" || addr.Is4In6() {
		return false
	}
	own := slices.ContainsFunc(f.plan.Addrs, func(a netip.Prefix) bool { return a.Addr() == addr })
	return !own && (addr.IsGlobalUnicast() || addr.Is4() && addr.IsLinkLocalUnicast()) && !contain(f.plan.Inner, addr)
}

func contain(ranges []netip.Prefix, addr netip.Addr) bool {
	return slices.ContainsFunc(ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
}

func (f *Finder) ping(p *peer, now time.Time, ways ...Way) (errands []Errand) {
	for _, way := range ways {
		t := p.trials[way]
		if !t.rested(now) {
			continue
		}
		if t == nil {
			t = p.addTrial(way, now)
		}
		t.asked = now
		probe := frame.Probe{From: f.self, Trial: t.id, Sent: now.Sub(f.began), Place: f.place}
		if !way.Direct() {
			probe.SeenAt = f.seenAt()
		}
		errands = append(errands, Errand{p.tag, way, probe})
	}
	return errands
}

// seenAt returns where the servers see this node's UDP come from.
func (f *Finder) seenAt() (endpoints []netip.AddrPort) {
	for _, relay := range f.relays {
		if !relay.hop.up() {
			continue
		}
		if saw := relay.trials[relay.hop.Way].saw; f.outside(saw.Addr()) && !slices.Contains(endpoints, saw) {
			endpoints = append(endpoints, saw)
		}
	}
	return endpoints[:min(len(endpoints), maxSeenAt)]
}

// Hear takes a probe that was opened with its sender's key, and returns what to send in reply.
func (f *Finder) Hear(now time.Time, leg Leg, flags frame.Flags, probe frame.Probe) []Errand {
	p := f.peers[probe.From]
	way, known := f.wayBack(now, leg, flags)
	if p == nil || !known {
		return nil
	}
	if probe.Pong {
		f.prove(p, now, flags, probe)
		return nil
	}
	return f.answer(p, now, way, probe)
}

func (f *Finder) wayBack(now time.Time, leg Leg, flags frame.Flags) (_ Way, known bool) {
	if flags&frame.Relayed == 0 {
		return Way{Leg: leg}, leg.TCP || f.outside(leg.Addr.Addr())
	}
	for _, relay := range f.relays {
		if f.Leads(now, leg, relay.tag) {
			return Way{Via: relay.tag}, true
		}
	}
	return Way{}, false
}

func (f *Finder) answer(p *peer, now time.Time, way Way, ping frame.Probe) (errands []Errand) {
	// This ping goes ahead of the pong, so the way is proved here by the time that the peer sends anything by it.
	// Only its pong tells of a move, since the peer's ping may be a recording.
	if !p.trials[way].alive(now) || ping.Place != p.place {
		errands = f.ping(p, now, way)
	}
	if seenAt := ping.SeenAt[:min(len(ping.SeenAt), maxSeenAt)]; !way.Direct() && !slices.Equal(seenAt, p.seenAt) {
		p.seenAt = seenAt
		p.hurry()
	}
	pong := frame.Probe{From: f.self, Pong: true, Trial: ping.Trial, Sent: ping.Sent, Place: f.place}
	if way.Direct() {
		pong.Saw = way.Addr
	}
	return append(errands, Errand{p.tag, way, pong})
}

func (f *Finder) prove(p *peer, now time.Time, flags frame.Flags, pong frame.Probe) {
	sent := f.began.Add(pong.Sent)
	for way, t := range p.trials {
		// A pong counts once, so a recording of one keeps no way alive.
		if t.id != pong.Trial || !sent.After(t.echoed) || sent.After(now) {
			continue
		}
		t.echoed, t.answered = sent, now
		t.roundTrip = now.Sub(sent)
		t.saw = pong.Saw
		t.rank = f.rankOf(way, flags)
		if p.place != pong.Place && p.place != 0 {
			p.forgetAllBut(way)
			f.Changes++
		}
		p.place = pong.Place
		break
	}
	f.choose(p, now)
}

func (f *Finder) rankOf(way Way, flags frame.Flags) rank {
	switch {
	case way.Relayed() && flags&frame.CrossedTCP != 0:
		return relayedOverTCP
	case way.Relayed():
		return relayed
	case way.TCP:
		return overTCP
	case contain(f.plan.Addrs, way.Addr.Addr()):
		return onLAN
	}
	return direct
}
