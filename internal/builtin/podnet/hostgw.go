package podnet

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/netmon"
	"rove/internal/mesh/addrbook"
)

// hostGW routes pods' packets across a LAN as they are.
type hostGW struct{}

// Route leads to another node's pods across a LAN.
type Route struct {
	Pods netip.Prefix
	Via  netip.Addr
}

func (hostGW) traits(s cluster.Settings) Traits {
	return Traits{
		Label:   "pod traffic",
		Failure: "packets from pods' addresses do not pass between the nodes",
		Remedy:  "put them on one LAN, which has to carry any source address, and let their firewalls forward " + cluster.Commas(s.PodRanges),
	}
}

func (hostGW) mtu(_ cluster.Settings, interfaceMTU int) int { return interfaceMTU }

func (hostGW) admit(p *Plan, peer addrbook.Entry, lans []netip.Prefix) {
	if !p.hasAddress(peer) {
		return
	}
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

func (hostGW) filter(Plan, chains) {}

func (hostGW) connect(Plan) error { return nil }

func (hostGW) routes(p Plan, _ devices) (all []netlink.Route) {
	for _, r := range p.Routes {
		all = append(all, netlink.Route{Dst: netmon.IPNet(r.Pods), Gw: r.Via.AsSlice(), Protocol: routeProtocol, MTU: p.mtuTo(r.Pods, p.MTU)})
	}
	return all
}
