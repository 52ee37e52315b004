package podnet

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/cluster"
	"rove/internal/host/netmon"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
)

// planOn is that of a node with the pods 10.42.0.0/24 and a peer with 10.42.1.0/24.
func planOn(lan string) Plan {
	entries := []addrbook.Entry{entry("own", "10.42.0.0/24", "10.1.0.1"), entry("peer", "10.42.1.0/24", "10.1.0.2")}
	eth0 := nodeip.Interface{Name: "eth0", Up: true, Addrs: []nodeip.Addr{{Prefix: netip.MustParsePrefix(lan)}}}
	return NewPlan(cluster.Settings{}.WithDefaults(), entries, nodeip.Snapshot{Interfaces: []nodeip.Interface{eth0}}, 1500)
}

func TestThePlanYieldsOnlyToALANThatPodsWouldHide(t *testing.T) {
	for lan, want := range map[string]bool{
		"10.42.0.57/24": true, "10.42.1.57/25": true, "10.42.9.57/16": true,
		"10.42.9.57/24": false, "10.43.0.57/24": false, "10.1.0.1/8": false, "10.1.0.1/24": false,
	} {
		plan := planOn(lan)
		if plan.Yields != want {
			t.Errorf("%s: got %t", lan, plan.Yields)
		}
		for _, r := range plan.routes(devices{1, 2, 3}) {
			if (r.Table == yieldTable) != want {
				t.Errorf("%s: %s", lan, r)
			}
		}
	}
}

func TestConflicts(t *testing.T) {
	for _, row := range []struct{ lan, route, want string }{
		{"10.42.0.57/24", "10.42.0.0/24", "this host's route to 10.42.0.0/24 on dev hides the pods of 10.42.0.0/24"},
		{"10.42.9.57/16", "10.42.0.0/16", "this host's route to 10.42.0.0/16 on dev hides the pods of 10.42.0.0/24"},
		{"10.1.0.1/24", "10.42.1.64/26", "this host's route to 10.42.1.64/26 on dev hides the pods of 10.42.1.0/24"},
		{"10.1.0.1/24", "10.42.0.0/16", ""},
		{"10.1.0.1/24", "10.42.0.7/32", ""},
		{"10.42.9.57/24", "10.42.9.0/24", ""},
	} {
		conflicts := planOn(row.lan).conflicts([]foreignRoute{{netip.MustParsePrefix(row.route), "dev"}})
		if got := strings.Join(slices.Collect(maps.Values(conflicts)), "; "); got != row.want {
			t.Errorf("%+v: got %s", row, got)
		}
	}
}

func TestIPRulesGoJustAheadOfAVPNs(t *testing.T) {
	pods := netip.MustParsePrefix("10.42.0.0/16")
	plain := []netlink.Rule{{Table: unix.RT_TABLE_LOCAL}, {Priority: 32766, Table: unix.RT_TABLE_MAIN}, {Priority: 32767, Table: unix.RT_TABLE_DEFAULT}}
	for _, row := range []struct {
		name  string
		rules []netlink.Rule
		want  string
	}{
		{"none", nil, "[32764 32765] true"},
		{"Tailscale", []netlink.Rule{{Priority: 5210, Mark: 0x80000, Table: unix.RT_TABLE_MAIN}, {Priority: 5270, Table: 52}}, "[5268 5269] true"},
		{"wg-quick", []netlink.Rule{{Priority: 32763, Mark: 51820, Invert: true, Table: 51820}}, "[32761 32762] true"},
		{"another destination", []netlink.Rule{{Priority: 100, Dst: netmon.IPNet(netip.MustParsePrefix("10.9.0.0/16")), Table: 9}}, "[32764 32765] true"},
		{"a VRF", []netlink.Rule{{Priority: 1000}}, "[32764 32765] true"},
		{"rove's own, once the VPN has gone", []netlink.Rule{ipRule(pods, 5269, yieldTable)}, "[32764 32765] true"},
		{"no room", []netlink.Rule{{Priority: 1, Table: 9}, {Priority: 5270, Table: 52}}, "[5268 5269] false"},
		{"local comes last", []netlink.Rule{{Priority: 32765, Table: unix.RT_TABLE_LOCAL}}, "[] false"},
	} {
		host := slices.Concat(plain[:1], row.rules, plain[1:])
		for i := range host {
			host[i].Family = unix.AF_INET
		}
		rules, foremost := ipRules([]netip.Prefix{pods}, host)
		var priorities []int
		for _, r := range rules {
			priorities = append(priorities, r.Priority)
			if !isOwnRule(r) {
				t.Errorf("%s would not be recognised", r)
			}
		}
		if got := fmt.Sprint(priorities, foremost); got != row.want {
			t.Errorf("%s: got %s, want %s", row.name, got, row.want)
		}
	}
}
