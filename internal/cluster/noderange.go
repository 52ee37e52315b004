package cluster

import (
	"cmp"
	"net/netip"

	"rove/internal/base/wellknown"
)

// NodeBits is the prefix length of each node's share of the pod range.
func (s Settings) NodeBits(family wellknown.Family) int {
	stated := s.NodeBitsIPv4
	if family == wellknown.IPv6 {
		stated = s.NodeBitsIPv6
	}
	return cmp.Or(stated, defaults[family].nodeBits)
}

func (s Settings) nodeBitsIn(pods netip.Prefix) int {
	return s.NodeBits(wellknown.FamilyOf(pods.Addr()))
}

// ResizesNodeRanges reports whether a server needs SizesPodRanges in order to admit nodes.
func (s Settings) ResizesNodeRanges() bool {
	for _, family := range s.Families() {
		if s.NodeBits(family) != defaults[family].nodeBits {
			return true
		}
	}
	return false
}

func (s Settings) withNodeBits() Settings {
	s.NodeBitsIPv4 = s.NodeBits(wellknown.IPv4)
	s.NodeBitsIPv6 = s.NodeBits(wellknown.IPv6)
	return s
}

// freeRange returns the first range of that size in all that no member has a part of.
func (r Roster) freeRange(all netip.Prefix, bits int) (netip.Prefix, bool) {
	taken := map[netip.Prefix]bool{}
	// A server of an earlier release knows of one size only, so the roster may hold several.
	coarsest := bits
	for _, e := range r.Entries {
		for _, share := range e.PodRanges {
			if all.Overlaps(share) {
				coarsest = min(coarsest, share.Bits())
				taken[netip.PrefixFrom(share.Addr(), min(bits, share.Bits())).Masked()] = true
			}
		}
	}
	isTaken := func(share netip.Prefix) bool {
		for length := coarsest; length <= bits; length++ {
			if taken[netip.PrefixFrom(share.Addr(), length).Masked()] {
				return true
			}
		}
		return false
	}
	for i := uint32(0); ; i++ {
		if share := wellknown.Subnet(all, bits, i); !isTaken(share) {
			return share, all.Contains(share.Addr())
		}
	}
}
