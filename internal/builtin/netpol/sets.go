package netpol

import (
	"fmt"
	"net/netip"
	"slices"

	"rove/internal/base/wellknown"
	"rove/internal/host/nft"
)

// match is a part of an nftables rule. One that names an address holds for that family only.
type match struct {
	text   string
	family *wellknown.Family
}

// anything is the match that every packet passes.
var anything = []match{{}}

// both returns the matches for packets that pass one of a and one of b.
func both(a, b []match) (matches []match) {
	for _, x := range a {
		for _, y := range b {
			switch {
			case y.text == "":
				matches = append(matches, x)
			case y.family == nil:
				matches = append(matches, match{x.text + " " + y.text, x.family})
			case x.family == nil || *x.family == *y.family:
				matches = append(matches, match{x.text + " " + y.text, y.family})
			}
		}
	}
	return matches
}

// sets names each distinct set of addresses once, however many rules use it.
type sets struct {
	all   []nft.Set
	names map[string]string
}

// holding returns the matches for packets whose field is one of addrs.
func (s *sets) holding(field string, addrs []netip.Addr) (matches []match) {
	for _, family := range families {
		if some := of(family, addrs); len(some) > 0 {
			matches = append(matches, match{fmt.Sprintf("%s %s %s", family.Nft(), field, s.refer(some)), &family})
		}
	}
	return matches
}

func (s *sets) refer(addrs []netip.Addr) string {
	if len(addrs) == 1 {
		return addrs[0].String()
	}
	key := fmt.Sprint(addrs)
	if s.names[key] == "" {
		s.names[key] = fmt.Sprint("pods", len(s.all))
		s.all = append(s.all, nft.Set{Name: s.names[key], Addrs: addrs})
	}
	return "@" + s.names[key]
}

func of(family wellknown.Family, addrs []netip.Addr) []netip.Addr {
	some := slices.DeleteFunc(slices.Clone(addrs), func(a netip.Addr) bool { return !family.Has(a) })
	slices.SortFunc(some, netip.Addr.Compare)
	return slices.Compact(some)
}

func addrsOf(pods []Pod) (addrs []netip.Addr) {
	for _, pod := range pods {
		addrs = append(addrs, pod.Addrs...)
	}
	return addrs
}
