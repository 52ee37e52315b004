package podnet

import (
	"context"
	"maps"
	"net/netip"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/token"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/pathmtu"
)

const (
	// remeasure is how soon a path that has changed under the same two addresses is noticed.
	remeasure = time.Minute
	// firstRetry allows for a peer that has yet to hear of this node.
	firstRetry = time.Second
)

// Narrows are the MTUs of the paths that lose pods' largest packets, by pod range. As routes' MTUs,
// they have the host tell its pods what a router should have.
type Narrows map[netip.Prefix]int

// PathMTUs measures the path to each other node's pods.
type PathMTUs struct {
	Network *Controller
	Key     token.Key
	// Present returns the members that are up, this node first. It depends on Links.
	Present func() []addrbook.Entry
	Links   observe.Source

	mu sync.Mutex
}

// path is what a measurement holds for.
type path struct {
	// first and last are the peer's pod ranges, which differ on dual stack.
	first, last netip.Prefix
	from, to    netip.Addr
	limit       int
}

// Run measures until ctx ends.
func (m *PathMTUs) Run(ctx context.Context) {
	c := m.Network
	if c.Settings.Backend == cluster.NoBackend || observe.Until(ctx, c.Wired.Get, &c.Wired) != nil {
		return
	}
	workers := observe.Workers[path]{}
	observe.Loop{Inputs: []observe.Source{m.Links, c.Book, c.Address}, Step: func(context.Context) error {
		return workers.Keep(ctx, maps.Keys(m.paths()), func(ctx context.Context, p path) error {
			go m.follow(ctx, p)
			return nil
		})
	}}.Run(ctx)
}

func (m *PathMTUs) paths() map[path]bool {
	c, present := m.Network, m.Present()
	own := NewPlan(c.Settings, present[:1], nodeip.Snapshot{}, c.Address.Get().MTU)
	paths := map[path]bool{}
	for _, peer := range present[1:] {
		if b, known := backends[Between(c.Settings, present[0], peer)]; known && peer.Node != nil {
			limit := min(own.MTU, own.mtuOf(b))
			paths[path{peer.PodRange(), peer.PodRanges[len(peer.PodRanges)-1], present[0].Address, peer.Address, limit}] = true
		}
	}
	return paths
}

// follow keeps the last measurement while a peer does not answer: too low an MTU only costs speed.
func (m *PathMTUs) follow(ctx context.Context, p path) {
	to := netip.AddrPortFrom(Gateway(p.first).Addr(), wellknown.BeaconPort)
	retry := observe.Backoff{Min: firstRetry, Max: remeasure}
	for ctx.Err() == nil {
		mtu, err := pathmtu.Measure(ctx, m.Key, to, p.limit)
		if err != nil || ctx.Err() != nil {
			observe.Sleep(ctx, retry.Next())
			continue
		}
		m.note(p, mtu)
		observe.Sleep(ctx, remeasure)
	}
}

func (m *PathMTUs) note(p path, mtu int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	narrows := Narrows{}
	maps.Copy(narrows, m.Network.narrows.Get())
	for _, pods := range []netip.Prefix{p.first, p.last} {
		delete(narrows, pods)
		if mtu < p.limit {
			narrows[pods] = mtu
		}
	}
	m.Network.narrows.Set(narrows)
}

// mtuTo returns that of the route to a pod range, or zero for the device's own.
func (p Plan) mtuTo(pods netip.Prefix, deviceMTU int) int {
	mtu := p.Narrows[pods]
	if mtu >= deviceMTU {
		return 0 // it was measured on another backend
	}
	if mtu != 0 && pods.Addr().Is6() {
		return max(mtu, ipv6MTU)
	}
	return mtu
}
