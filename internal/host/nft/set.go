package nft

import (
	"net/netip"

	"sigs.k8s.io/knftables"
)

// Set is a named set of addresses, at least one and all of one family. Rules refer to it as @Name. The time to load
// sets that are written out in rules grows with the square of their number.
type Set struct {
	Name  string
	Addrs []netip.Addr
}

func (s Set) add(tx *knftables.Transaction) {
	kind := "ipv6_addr"
	if s.Addrs[0].Is4() {
		kind = "ipv4_addr"
	}
	tx.Add(&knftables.Set{Name: s.Name, Type: kind})
	for _, addr := range s.Addrs {
		tx.Add(&knftables.Element{Set: s.Name, Key: []string{addr.String()}})
	}
}
