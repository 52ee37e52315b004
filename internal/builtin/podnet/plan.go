// Package podnet builds a node's part of the pod network: a bridge for its own pods, and VXLAN or routes to
// the others'. All of it follows from the address book, so it heals with no API server.
package podnet

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
)

const (
	ethernetMTU = 1500
	// ipv6MTU is the least on which the kernel runs IPv6. Below it, VXLAN's own packets go as fragments.
	ipv6MTU = 1280
)

// vxlanOverhead is by the family of the nodes' addresses.
var vxlanOverhead = [...]int{wellknown.IPv4: 50, wellknown.IPv6: 70}

// Plan is the pod network as one node should have it.
type Plan struct {
	Settings cluster.Settings
	Own      Site
	Others   []Site
	// Senders are the addresses that VXLAN is accepted from. In IPv4 the kernel picks a packet's source by its
	// route, so the device outlasts a move, and any of a member's addresses may be the one.
	Senders []netip.Addr
	MTU     int
	Narrows Narrows
	// Routes are host-gw's. Unreachable says, by node, why one is missing.
	Routes      []Route
	Unreachable map[string]string
	// Yields means that the host's own networks come before the pods that have the same addresses. That breaks pods,
	// but the host stays in reach of whoever can mend it.
	Yields bool
}

// Site is one node's pods, and how to reach them. VXLAN carries both families to the one address.
type Site struct {
	ID      identity.ID
	Pods    []netip.Prefix
	Address netip.Addr
}

// Route leads to another node's pods across a LAN.
type Route struct {
	Pods netip.Prefix
	Via  netip.Addr
}

// NewPlan returns the plan of the node whose entry is first. interfaceMTU is zero if it has no network.
func NewPlan(settings cluster.Settings, entries []addrbook.Entry, host nodeip.Snapshot, interfaceMTU int) Plan {
	own := entries[0]
	primary := settings.Primary()
	plan := Plan{Settings: settings, Own: Site{own.ID(), own.PodRanges, own.Address}, MTU: podMTU(settings, interfaceMTU), Unreachable: map[string]string{}}
	for _, p := range entries[1:] {
		switch {
		case p.Node == nil, !primary.Has(p.Address), wellknown.IsNodeLocal(p.Address), p.PodRange() == own.PodRange():
		case settings.Backend == cluster.HostGW:
			plan.route(p, host.Networks())
		case settings.VPN == cluster.Tailscale:
			plan.Others = append(plan.Others, Site{p.ID(), p.PodRanges, p.Address})
			plan.Senders = append(plan.Senders, p.Address)
		default:
			site := Site{p.ID(), p.PodRanges, p.Address}
			if settings.ViaExternal == cluster.Yes {
				site.Address = cmp.Or(primary.Pick(p.External), p.Address)
			}
			plan.Others = append(plan.Others, site)
			plan.Senders = append(plan.Senders, p.Addresses...)
		}
	}
	plan.Senders = slices.DeleteFunc(plan.Senders, func(a netip.Addr) bool { return !primary.Has(a) })
	slices.SortFunc(plan.Senders, netip.Addr.Compare)
	plan.Senders = slices.Compact(plan.Senders)
	plan.Yields = slices.ContainsFunc(host.Networks(), func(lan netip.Prefix) bool {
		return plan.inPodRange(lan) && slices.ContainsFunc(plan.podRanges(), lan.Overlaps)
	})
	return plan
}

func podMTU(settings cluster.Settings, interfaceMTU int) int {
	mtu := cmp.Or(interfaceMTU, ethernetMTU)
	if settings.Backend == cluster.VXLAN {
		mtu -= vxlanOverhead[settings.Primary()]
	}
	if slices.Contains(settings.Families(), wellknown.IPv6) {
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
	for _, site := range p.Others {
		all = append(all, site.Pods...)
	}
	for _, r := range p.Routes {
		all = append(all, r.Pods)
	}
	return all
}

func (p Plan) clusterRanges() []netip.Prefix {
	return slices.Concat(p.Settings.PodRanges, p.Settings.ServiceRanges)
}

// source is what VXLAN has to send from, if the kernel cannot be left to choose: in IPv6 it prefers a temporary
// address, which peers do not know. Even the unspecified address gives the device an IPv6 socket.
func (p Plan) source() netip.Addr {
	switch own := p.Own.Address; {
	case p.Settings.Primary() != wellknown.IPv6:
		return netip.Addr{}
	case own.Is6() && !wellknown.IsNodeLocal(own):
		return own
	}
	return netip.IPv6Unspecified()
}

func (p *Plan) route(peer addrbook.Entry, lans []netip.Prefix) {
	for _, pods := range peer.PodRanges {
		family := wellknown.FamilyOf(pods.Addr())
		via := family.Pick(peer.Chosen())
		if slices.ContainsFunc(lans, func(lan netip.Prefix) bool { return lan.Contains(via) && lan.Addr() != via }) {
			p.Routes = append(p.Routes, Route{pods, via})
		} else {
			p.Unreachable[peer.Name] = fmt.Sprintf("%s has no %s address on a LAN of this host's, so its pods cannot be reached", peer.Name, family)
		}
	}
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
