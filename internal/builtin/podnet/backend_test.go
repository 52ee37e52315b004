package podnet

import (
	"fmt"
	"strings"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/host/firewall"
	"rove/internal/host/netmon"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
)

// threeNodes each have a WireGuard key.
func threeNodes() []addrbook.Entry {
	entries := []addrbook.Entry{entry("own", "10.42.0.0/24", "10.1.0.1"), entry("b", "10.42.1.0/24", "10.1.0.2"), entry("c", "10.42.2.0/24", "10.1.0.3")}
	for i := range entries {
		entries[i].Key = identity.PublicKey(entries[i].Name)
		entries[i].Network = addrbook.PodNetwork{Key: make([]byte, addrbook.WireGuardKeySize), Port: 6444}
	}
	return entries
}

func TestEachPairHasOneBackend(t *testing.T) {
	changed := cluster.BackendChoice{Backend: cluster.WireGuard, Revision: 1}
	for _, row := range []struct {
		name    string
		created cluster.Backend
		edit    func(own, b, c *addrbook.PodNetwork)
		want    string
	}{
		{"the default", cluster.VXLAN, func(_, _, _ *addrbook.PodNetwork) {}, "1450 [vxlan] b:vxlan c:vxlan"},
		{"one is apart", cluster.VXLAN, func(_, b, _ *addrbook.PodNetwork) { b.ApartFromAll = true }, "1450 [vxlan wireguard-native] c:vxlan b:wg"},
		{"only peers have changed", cluster.VXLAN, func(_, b, c *addrbook.PodNetwork) { b.Choice, c.Choice = changed, changed }, "1450 [vxlan] b:vxlan c:vxlan"},
		{"one has yet to", cluster.VXLAN, func(own, b, _ *addrbook.PodNetwork) { own.Choice, b.Choice = changed, changed }, "1450 [vxlan wireguard-native] c:vxlan b:wg"},
		{"all have", cluster.HostGW, func(own, b, c *addrbook.PodNetwork) { own.Choice, b.Choice, c.Choice = changed, changed, changed }, "1500 [wireguard-native] b:wg c:wg"},
		{"a peer has no key, or asks for VXLAN", cluster.WireGuard, func(_, b, c *addrbook.PodNetwork) {
			b.Key, c.Choice = nil, cluster.BackendChoice{Backend: cluster.VXLAN}
		}, "1320 [wireguard-native] b:wg c:wg"},
	} {
		entries := threeNodes()
		row.edit(&entries[0].Network, &entries[1].Network, &entries[2].Network)
		plan := NewPlan(cluster.Settings{Backend: row.created}.WithDefaults(), entries, nodeip.Snapshot{}, 1500)
		got := fmt.Sprint(plan.MTU, plan.Backends)
		for _, r := range plan.routes(devices{1, 2, 3}) {
			for _, e := range entries[1:] {
				if netmon.Prefix(r.Dst) == e.PodRange() {
					got += fmt.Sprint(" ", e.Name, ":", map[int]string{2: "vxlan", 3: "wg"}[r.LinkIndex])
				}
			}
		}
		if got != row.want {
			t.Errorf("%s: got %s", row.name, got)
		}
	}
}

func TestWireGuardsRules(t *testing.T) {
	const want = `input ip daddr 192.0.0.42 iifname != { "lo", "rove0" } ct state != { established, related } drop
forward iifname "rove0" meta mark & 0x1000 != 0 oifname != "rove.wg" drop
forward oifname "rove.wg" tcp flags & (syn|rst) == syn tcp option maxseg size set rt mtu
forward iifname "rove0" ip daddr 10.42.0.0/16 oifname != { "rove0", "rove.wg" } drop
postrouting oifname "rove.wg" ip saddr != 10.42.0.0/24 masquerade fully-random
postrouting oifname "rove.wg" return
postrouting ip saddr 10.42.0.0/24 ip daddr != { 10.42.0.0/16, 224.0.0.0/4 } oifname != "lo" masquerade fully-random
prerouting iifname "rove0" ct direction original ct mark & 0x1000 != 0 meta mark set meta mark | 0x1000
prerouting iifname "rove0" ct direction original ip daddr { 10.1.0.2, 10.1.0.3 } ct mark set ct mark | 0x1000 meta mark set meta mark | 0x1000
`
	plan := NewPlan(cluster.Settings{Backend: cluster.WireGuard}.WithDefaults(), threeNodes(), nodeip.Snapshot{}, 1500)
	_, rules, _ := strings.Cut(plan.Ruleset().String(), "add rule inet rove ")
	if got := strings.ReplaceAll(rules, "add rule inet rove ", ""); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestWhatEachBackendNeedsOfAFirewall(t *testing.T) {
	for _, row := range []struct {
		backend cluster.Backend
		podless bool
		want    string
	}{
		{cluster.VXLAN, false, "[rove0 rove.vxlan rove.wg] false [8472 6444]"},
		{cluster.VXLAN, true, "[] false [6444]"},
		{cluster.WireGuard, false, "[rove0 rove.wg] false [6444]"},
		{cluster.HostGW, false, "[rove0] true []"},
		{cluster.NoBackend, false, "[] true []"},
	} {
		entries := threeNodes()
		if row.podless {
			entries[0].Node = nil
		}
		n := WithNeeds(firewall.Needs{}, cluster.Settings{Backend: row.backend}.WithDefaults(), entries)
		if got := fmt.Sprint(n.Devices, n.Routed, n.TunnelPorts); got != row.want {
			t.Errorf("%+v: got %s", row, got)
		}
	}
}
