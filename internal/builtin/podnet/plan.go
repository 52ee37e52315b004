// Package podnet builds a node's part of the pod network: a bridge for its own pods, and a backend's way to
// the others'. All of it follows from the address book, so it heals with no API server.
package podnet

import (
	"cmp"
	"crypto/sha256"
	"net"
	"net/netip"
	"slices"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/wireguard"
)

const (
	ethernetMTU = 1500
	// ipv6MTU is the least on which the kernel runs IPv6. Below it, VXLAN's own packets go as fragments.
	ipv6MTU = 1280
)

// Plan is the pod network as one node should have it.
type Plan struct {
	Settings cluster.Settings
	Own      Site
	// Backends are those in use. The node's own choice always is.
	Backends []cluster.Backend
	// Others are VXLAN's.
	Others []Site
	// Senders are the addresses that VXLAN is accepted from. In IPv4 the kernel picks a packet's source by its
	// route, so the device outlasts a move, and any of a member's addresses may be the one.
	Senders []netip.Addr
	// Tunnelled are WireGuard's, and Hosts are those nodes' own addresses, to which pods' traffic takes the same way.
	Tunnelled []Site
	Hosts     []netip.Addr
	// MTU is that of pods. They keep it, so it is the one of the backend that the cluster was created with.
	MTU, InterfaceMTU int
	Narrows           Narrows
	// Routes are host-gw's. Unreachable says, by node, why one is missing.
	Routes      []Route
	Unreachable map[string]string
	// Yields means that the host's own networks come before the pods that have the same addresses. That breaks pods,
	// but the host stays in reach of whoever can mend it.
	Yields bool
}

// Site is one node's pods, and how to reach them.
type Site struct {
	ID      identity.ID
	Pods    []netip.Prefix
	Address netip.Addr
}

func siteOf(e addrbook.Entry) Site { return Site{e.ID(), e.PodRanges, e.Address} }

// NewPlan returns the plan of the node whose entry is first. interfaceMTU is zero if it has no network.
func NewPlan(settings cluster.Settings, entries []addrbook.Entry, host nodeip.Snapshot, interfaceMTU int) Plan {
	own, lans := entries[0], host.Networks()
	plan := Plan{Settings: settings, Own: siteOf(own), InterfaceMTU: cmp.Or(interfaceMTU, ethernetMTU), Unreachable: map[string]string{}}
	plan.MTU = plan.InterfaceMTU
	if founding, ok := backends[settings.Backend]; ok {
		plan.MTU = plan.mtuOf(founding)
	}
	plan.use(settings.Resolve(own.Network.Choice))
	hosts := wireguard.HostRoutes(settings, own, entries[1:], lans)
	for _, peer := range entries[1:] {
		if peer.Node == nil || peer.PodRange() == own.PodRange() {
			continue
		}
		// These differ for a pair that has given up on VXLAN.
		for _, name := range slices.Compact([]cluster.Backend{settings.Between(own.Network.Choice, peer.Network.Choice), Between(settings, own, peer)}) {
			if plan.use(name) {
				backends[name].admit(&plan, peer, lans)
			}
		}
		for _, r := range hosts[peer.ID()] {
			plan.Hosts = append(plan.Hosts, r.Addr())
		}
	}
	slices.SortFunc(plan.Hosts, netip.Addr.Compare)
	plan.Hosts = slices.Compact(plan.Hosts)
	plan.Yields = slices.ContainsFunc(lans, func(lan netip.Prefix) bool {
		return plan.inPodRange(lan) && slices.ContainsFunc(plan.podRanges(), lan.Overlaps)
	})
	return plan
}

// use adds a backend to the plan, and reports whether it is one of rove's.
func (p *Plan) use(name cluster.Backend) bool {
	_, known := backends[name]
	if known {
		p.Backends = with(p.Backends, name)
	}
	return known
}

// with adds a backend to a sorted set.
func with(set []cluster.Backend, name cluster.Backend) []cluster.Backend {
	if i, found := slices.BinarySearch(set, name); !found {
		return slices.Insert(set, i, name)
	}
	return set
}

// hasAddress reports whether a peer has one that pod traffic can be sent to.
func (p Plan) hasAddress(peer addrbook.Entry) bool {
	return p.Settings.Primary().Has(peer.Address) && !wellknown.IsNodeLocal(peer.Address)
}

// mtuOf returns the largest packet that a backend takes on this host.
func (p Plan) mtuOf(b backend) int {
	mtu := b.mtu(p.Settings, p.InterfaceMTU)
	if slices.Contains(p.Settings.Families(), wellknown.IPv6) {
		return max(mtu, ipv6MTU)
	}
	return mtu
}

// inPodRange reports whether all of a network is in one of the cluster's pod ranges.
func (p Plan) inPodRange(network netip.Prefix) bool {
	return slices.ContainsFunc(p.Settings.PodRanges, func(r netip.Prefix) bool { return within(network, r) })
}

// podRanges returns those of each node that the plan leads to, starting with this one.
func (p Plan) podRanges() []netip.Prefix {
	all := slices.Clone(p.Own.Pods)
	for _, site := range slices.Concat(p.Others, p.Tunnelled) {
		all = append(all, site.Pods...)
	}
	for _, r := range p.Routes {
		all = append(all, r.Pods)
	}
	return all
}

// Gateway is the address of the bridge of the node that has this pod range.
func Gateway(pods netip.Prefix) netip.Prefix {
	return netip.PrefixFrom(pods.Addr().Next(), pods.Bits())
}

// MAC is that of one of the site's devices. Deriving it from the ID saves telling anyone.
func (s Site) MAC(device string) net.HardwareAddr {
	sum := sha256.Sum256([]byte(device + " " + string(s.ID)))
	return append(net.HardwareAddr{0x02}, sum[:5]...)
}
