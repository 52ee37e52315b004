package wellknown

import (
	"math/big"
	"net/netip"
)

// Family is an address family. The zero value is IPv4.
type Family uint8

// The families.
const (
	IPv4 Family = iota
	IPv6
)

// FamilyOf returns a valid address's family.
func FamilyOf(addr netip.Addr) Family {
	if addr.Is4() {
		return IPv4
	}
	return IPv6
}

// String is the family's name in Kubernetes.
func (f Family) String() string { return [...]string{"IPv4", "IPv6"}[f] }

// Has reports whether addr is of this family.
func (f Family) Has(addr netip.Addr) bool { return addr.IsValid() && FamilyOf(addr) == f }

// Pick returns the first address of this family, if any.
func (f Family) Pick(addrs []netip.Addr) netip.Addr {
	for _, addr := range addrs {
		if f.Has(addr) {
			return addr
		}
	}
	return netip.Addr{}
}

// PickRange returns the first range of this family, if any.
func (f Family) PickRange(ranges []netip.Prefix) netip.Prefix {
	for _, r := range ranges {
		if f.Has(r.Addr()) {
			return r
		}
	}
	return netip.Prefix{}
}

// NodeLocal returns the family's node-local address.
func (f Family) NodeLocal() netip.Addr { return [...]netip.Addr{NodeLocal, NodeLocal6}[f] }

// Everything is the range of all the family's addresses.
func (f Family) Everything() netip.Prefix { return netip.PrefixFrom(f.NodeLocal(), 0).Masked() }

// Nft is the word for the family's header in nftables.
func (f Family) Nft() string { return [...]string{"ip", "ip6"}[f] }

// IsNodeLocal reports whether addr means "this node".
func IsNodeLocal(addr netip.Addr) bool { return addr == NodeLocal || addr == NodeLocal6 }

// Single is the range of one address.
func Single(addr netip.Addr) netip.Prefix { return netip.PrefixFrom(addr, addr.BitLen()) }

// Nth is the address n places into a range. Past the end of all addresses it is not valid.
func Nth(r netip.Prefix, n uint32) netip.Addr { return Subnet(r, r.Addr().BitLen(), n).Addr() }

// Subnet is the nth range of this length, counting from the start of r.
func Subnet(r netip.Prefix, bits int, n uint32) netip.Prefix {
	first := r.Masked().Addr()
	sum := new(big.Int).Lsh(big.NewInt(int64(n)), uint(first.BitLen()-bits))
	sum.Add(sum, new(big.Int).SetBytes(first.AsSlice()))
	if sum.BitLen() > first.BitLen() {
		return netip.Prefix{}
	}
	addr, _ := netip.AddrFromSlice(sum.FillBytes(first.AsSlice()))
	return netip.PrefixFrom(addr, bits)
}
