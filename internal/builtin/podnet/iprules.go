package podnet

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/netmon"
)

// ipRules returns the two routing rules of each of the cluster's ranges. The first finds, in the main table, rove's
// routes and the host's networks inside the range. The second finds the routes of a plan that yields.
//
// They go just ahead of the first of the host's rules that could take the range, such as a VPN's. Any earlier, they
// would change where the kernel puts the next rule that is added with no priority, as wg-quick's are.
// foremost is false if some such rule leaves no room ahead of it.
func ipRules(ranges []netip.Prefix, host []netlink.Rule) (want []netlink.Rule, foremost bool) {
	foremost = true
	for _, r := range ranges {
		floor, rivals := rivalsFor(r, host)
		i := slices.IndexFunc(rivals, func(priority int) bool { return priority-2 > floor })
		foremost = foremost && i == 0
		if i < 0 {
			continue
		}
		main := ipRule(r, rivals[i]-2, unix.RT_TABLE_MAIN)
		main.SuppressPrefixlen = r.Bits() - 1
		want = append(want, main, ipRule(r, rivals[i]-1, yieldTable))
	}
	return want, foremost
}

// rivalsFor returns the priority of the rule for the host's own addresses, and those of the rules that could take a range.
func rivalsFor(r netip.Prefix, host []netlink.Rule) (local int, rivals []int) {
	for _, rule := range host {
		switch {
		case rule.Family != familyOf(r.Addr()), isOwnRule(rule):
		case rule.Table == unix.RT_TABLE_LOCAL:
			local = rule.Priority
		case rule.Table == unix.RT_TABLE_UNSPEC: // a VRF's, or one that forbids
		case rule.Invert:
			rivals = append(rivals, rule.Priority)
		case rule.Mark != 0: // for packets that a proxy or a tunnel has picked out
		case rule.Dst == nil, netmon.Prefix(rule.Dst).Overlaps(r):
			rivals = append(rivals, rule.Priority)
		}
	}
	return local, rivals
}

func ipRule(to netip.Prefix, priority, table int) netlink.Rule {
	rule := *netlink.NewRule()
	rule.Family = familyOf(to.Addr())
	rule.Dst = netmon.IPNet(to)
	rule.Priority = priority
	rule.Table = table
	rule.Protocol = unix.RTPROT_KERNEL // systemd-networkd deletes any other rule that it did not make
	return rule
}

// tunnelRule returns the rule for a family's marked packets, which also goes just ahead of the host's.
func tunnelRule(family wellknown.Family, host []netlink.Rule) netlink.Rule {
	floor, rivals := rivalsFor(family.Everything(), host)
	priority := floor + 1
	if i := slices.IndexFunc(rivals, func(rival int) bool { return rival-1 > floor }); i >= 0 {
		priority = rivals[i] - 1
	}
	rule := ipRule(family.Everything(), priority, tunnelTable)
	rule.Dst = nil
	rule.Mark, rule.Mask = tunnelMark, new(uint32(tunnelMark))
	return rule
}

func isOwnRule(r netlink.Rule) bool {
	if r.Protocol != unix.RTPROT_KERNEL {
		return false
	}
	if r.Dst == nil {
		return r.Table == tunnelTable
	}
	return r.Table == yieldTable || r.Table == unix.RT_TABLE_MAIN && r.SuppressPrefixlen == netmon.Prefix(r.Dst).Bits()-1
}

// applyIPRules makes the plan's rules, and takes away any other of rove's.
func (p Plan) applyIPRules() (foremost bool, err error) {
	have, err := netlink.RuleList(netlink.FAMILY_ALL)
	if err != nil {
		return false, fmt.Errorf("list routing rules: %w", err)
	}
	want, foremost := ipRules(p.Settings.Ranges(), have)
	if slices.Contains(p.Backends, cluster.WireGuard) {
		for _, family := range p.Settings.Families() {
			want = append(want, tunnelRule(family, have))
		}
	}
	have = slices.DeleteFunc(have, func(r netlink.Rule) bool { return !isOwnRule(r) })
	key := func(r netlink.Rule) string { return fmt.Sprint(r.Family, r.Priority, r.Dst, r.Table) }
	if err := changeEach(want, have, key, netlink.RuleAdd); err != nil {
		return false, fmt.Errorf("add routing rules: %w", err)
	}
	return foremost, changeEach(have, want, key, netlink.RuleDel)
}

func familyOf(addr netip.Addr) int {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}
