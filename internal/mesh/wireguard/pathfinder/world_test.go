package pathfinder

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"rove/internal/cluster/identity"
	"rove/internal/mesh/wireguard/frame"
	"rove/internal/mesh/wireguard/plan"
)

const port = 6444

// world is nodes whose probes arrive at once, unless something is in the way.
type world struct {
	*testing.T
	now   time.Time
	nodes []*node
	// cut holds the pairs that have no leg between them.
	cut  map[[2]*node]bool
	sent int
}

type node struct {
	*Finder
	id     identity.ID
	server bool
	at     netip.Addr
	// hidden keeps its address out of its peers' plans, as NAT does. noUDP and off are as they say.
	hidden, noUDP, off bool
}

func newWorld(t *testing.T) *world {
	return &world{T: t, now: time.Unix(1e9, 0), cut: map[[2]*node]bool{}}
}

func (w *world) add(id identity.ID, at string, server bool) *node {
	n := &node{Finder: New(w.now), id: id, server: server, at: netip.MustParseAddr(at)}
	w.nodes = append(w.nodes, n)
	return n
}

func (w *world) separate(a, b *node, cut bool) {
	w.cut[[2]*node{a, b}], w.cut[[2]*node{b, a}] = cut, cut
}

// tell gives these nodes the plan of now.
func (w *world) tell(nodes ...*node) {
	for _, n := range nodes {
		p := plan.Plan{Self: n.id, Port: port, Relays: n.server, Addrs: []netip.Prefix{netip.PrefixFrom(n.at, 24)}, Inner: []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16")}}
		if n.hidden {
			p.Addrs = []netip.Prefix{netip.MustParsePrefix("192.168.1.2/24")}
		}
		for _, other := range w.nodes {
			peer := plan.Peer{ID: other.id, Port: port, Relays: other.server, Carries: p.Inner}
			if !other.hidden {
				peer.UDP = []netip.AddrPort{netip.AddrPortFrom(other.at, port)}
			}
			if other.server {
				peer.TCP = peer.UDP
			}
			if other != n {
				p.Peers = append(p.Peers, peer)
			}
		}
		n.Follow(p)
	}
}

func (w *world) run(length time.Duration) {
	for end := w.now.Add(length); w.now.Before(end); {
		w.now = w.now.Add(Pace)
		for _, n := range w.nodes {
			w.send(n, n.Tick(w.now))
		}
	}
}

func (w *world) send(from *node, errands []Errand) {
	for _, e := range errands {
		w.sent++
		w.carry(from, from.FirstLeg(e.Way), frame.HoldsProbe, e)
	}
}

func (w *world) carry(from *node, leg Leg, flags frame.Flags, e Errand) {
	i := slices.IndexFunc(w.nodes, func(n *node) bool { return n.at == leg.Addr.Addr() })
	if i < 0 {
		return
	}
	to := w.nodes[i]
	if from.off || to.off || w.cut[[2]*node{from, to}] || !leg.TCP && (from.noUDP || to.noUDP) {
		return
	}
	back := Leg{netip.AddrPortFrom(from.at, port), leg.TCP}
	if frame.TagOf(to.id) == e.To {
		w.send(to, to.Hear(w.now, back, flags, e.Probe))
	} else if onward := to.Hop(e.To); to.server && flags&frame.Relayed == 0 && to.Leads(w.now, back, e.Probe.From) {
		if leg.TCP || onward.TCP {
			flags |= frame.CrossedTCP
		}
		w.carry(to, onward, flags|frame.Relayed, e)
	}
}

// within fails unless both nodes have a path of this kind to each other in time, and returns the first one's.
func (w *world) within(limit time.Duration, a, b *node, kind plan.Kind) plan.Path {
	w.Helper()
	for end := w.now.Add(limit); a.Paths()[b.id].Kind != kind || b.Paths()[a.id].Kind != kind; w.run(Pace) {
		if !w.now.Before(end) {
			w.Fatalf("after %s, want %s, got %+v and %+v", limit, kind, a.Paths()[b.id], b.Paths()[a.id])
		}
	}
	return a.Paths()[b.id]
}
