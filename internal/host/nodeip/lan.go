package nodeip

import (
	"cmp"
	"net/netip"
	"slices"

	"rove/internal/base/wellknown"
)

// LAN is a subnet that the host shares with others.
type LAN struct {
	Interface string
	// Prefix has the host's own address in it.
	netip.Prefix
}

// LANs returns the host's: first those of the addresses that the node has chosen, then those with a default route.
func (s Snapshot) LANs(chosen []netip.Addr) (lans []LAN) {
	for _, network := range s.Networks() {
		if iface, _ := s.Find(network.Addr()); network.Bits() < network.Addr().BitLen()-1 {
			lans = append(lans, LAN{iface.Name, network})
		}
	}
	rank := func(lan LAN) int {
		if slices.Contains(chosen, lan.Addr()) {
			return -1
		}
		if i := slices.IndexFunc(s.Defaults, func(r Route) bool { return r.Interface == lan.Interface }); i >= 0 {
			return i
		}
		return len(s.Defaults)
	}
	slices.SortStableFunc(lans, func(a, b LAN) int { return cmp.Compare(rank(a), rank(b)) })
	return lans
}

// Everyone returns the address that reaches all the neighbours on the LAN.
func (l LAN) Everyone() netip.Addr {
	if l.Addr().Is6() {
		return netip.IPv6LinkLocalAllNodes().WithZone(l.Interface)
	}
	return wellknown.Nth(l.Prefix, 1<<(32-l.Bits())-1)
}

// Subnets returns the LANs without the host's own addresses.
func Subnets(lans []LAN) (subnets []netip.Prefix) {
	for _, lan := range lans {
		subnets = append(subnets, lan.Masked())
	}
	return subnets
}
