// Package wireguard is rove's side of the encrypted pod network: the node's key, the plan that follows from the address
// book, and the process that carries it out.
package wireguard

import (
	"net/netip"
	"slices"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/wireguard/plan"
)

// NewPlan returns a node's plan, but for its key. It has no peers unless the node needs WireGuard, or has to relay.
// lans are the host's addresses.
func NewPlan(settings cluster.Settings, own addrbook.Entry, peers []addrbook.Peer, lans []netip.Prefix) plan.Plan {
	p := plan.Plan{
		Self: own.ID(), Port: own.Network.Port, Relays: own.IsServer(),
		Addrs: lans, Inner: settings.Ranges(),
	}
	var entries []addrbook.Entry
	for _, peer := range peers {
		entries = append(entries, peer.Entry)
	}
	hosts := HostRoutes(settings, own, entries, lans)
	served := map[identity.ID]bool{}
	if own.IsServer() {
		served = inPairs(settings, entries)
	}
	needsRelays := slices.ContainsFunc(entries, func(e addrbook.Entry) bool { return addrbook.Tunnelled(settings, own, e) })
	for _, peer := range peers {
		tunnelled := addrbook.Tunnelled(settings, own, peer.Entry) && peer.PodRange() != own.PodRange()
		needed := tunnelled || needsRelays && peer.IsServer() || served[peer.ID()]
		if !needed || !peer.Network.HasWireGuard() {
			continue
		}
		next := describe(peer)
		if tunnelled {
			next.Carries = slices.Concat(peer.PodRanges, hosts[next.ID])
		}
		p.Peers = append(p.Peers, next)
	}
	return p
}

// inPairs returns the nodes that may need a relay to another of these. It takes linear time, so it may name too many.
func inPairs(settings cluster.Settings, entries []addrbook.Entry) map[identity.ID]bool {
	all := slices.ContainsFunc(entries, func(e addrbook.Entry) bool {
		return e.Network.ApartFromAll || settings.Resolve(e.Network.Choice) == cluster.WireGuard
	})
	paired := map[identity.ID]bool{}
	for _, e := range entries {
		if all || len(e.Network.Apart) > 0 {
			paired[e.ID()] = true
		}
		for _, id := range e.Network.Apart {
			paired[id] = true
		}
	}
	return paired
}

func describe(peer addrbook.Peer) plan.Peer {
	p := plan.Peer{ID: peer.ID(), Port: peer.Network.Port, Relays: peer.IsServer()}
	copy(p.Key[:], peer.Network.Key)
	// Most NATs keep a packet's port, and a forwarded port most often has the same number outside.
	for _, addr := range slices.Concat(peer.Addresses, peer.External, []netip.Addr{peer.Network.Outside, peer.Worked.Addr()}) {
		p.UDP = appendNew(p.UDP, netip.AddrPortFrom(addr, p.Port))
	}
	if peer.IsServer() {
		p.TCP = appendNew(p.TCP, peer.Worked)
		for _, target := range peer.Direct() {
			at, _ := netip.ParseAddrPort(target)
			p.TCP = appendNew(p.TCP, at)
		}
	}
	return p
}

func appendNew(endpoints []netip.AddrPort, at netip.AddrPort) []netip.AddrPort {
	if !at.IsValid() || slices.Contains(endpoints, at) {
		return endpoints
	}
	return append(endpoints, at)
}

// HostRoutes returns, by peer, those of its addresses that this node's pods reach through the tunnel. Several peers may
// have one address, which the process then gives to one of them.
func HostRoutes(settings cluster.Settings, own addrbook.Entry, peers []addrbook.Entry, lans []netip.Prefix) map[identity.ID][]netip.Prefix {
	inner := settings.Ranges()
	for _, lan := range lans {
		inner = append(inner, wellknown.Single(lan.Addr()))
	}
	routes := map[identity.ID][]netip.Prefix{}
	for _, peer := range peers {
		if !addrbook.Tunnelled(settings, own, peer) || !peer.Network.HasWireGuard() {
			continue
		}
		// A peer that VXLAN does not reach, with an address of this LAN's, is most likely on another that is numbered alike.
		excluded := inner
		if settings.Between(own.Network.Choice, peer.Network.Choice) != cluster.WireGuard {
			excluded = slices.Concat(inner, lans)
		}
		for _, addr := range peer.Chosen() {
			fit := addr.IsGlobalUnicast() && !wellknown.IsNodeLocal(addr) && slices.Contains(settings.Families(), wellknown.FamilyOf(addr))
			if fit && !slices.ContainsFunc(excluded, func(r netip.Prefix) bool { return r.Contains(addr) }) {
				routes[peer.ID()] = append(routes[peer.ID()], wellknown.Single(addr))
			}
		}
	}
	return routes
}
