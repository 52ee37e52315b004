package builtin

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"rove/internal/builtin/servicelb/redirect"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
)

func TestWants(t *testing.T) {
	network := nodeip.Snapshot{Interfaces: []nodeip.Interface{
		{Name: "tailscale0", Up: true, Addrs: []nodeip.Addr{{Prefix: netip.MustParsePrefix("100.64.0.1/32")}}},
		{Name: "eth1", Up: true, Addrs: []nodeip.Addr{{Prefix: netip.MustParsePrefix("10.2.0.2/24")}}},
		{Name: "eth0", Up: true, Addrs: []nodeip.Addr{{Prefix: netip.MustParsePrefix("10.1.0.2/24")}, {Prefix: netip.MustParsePrefix("10.1.0.200/32"), Floats: true}}},
	}, Defaults: []nodeip.Route{{Interface: "eth0"}}}
	agent := addrbook.Entry{NodeInfo: addrbook.NodeInfo{Node: &cluster.NodeSpec{}, Front: addrbook.Front{Subnets: []netip.Prefix{netip.MustParsePrefix("10.1.0.0/24")}}}}
	for setting, want := range map[string]string{
		".200":     "10.1.0.200 on eth0, alone: true",
		"10.2.0.9": "10.2.0.9 on eth1, alone: true",
		"10.3.0.9": "is on none of this server's LANs",
		".2":       "which this host has as an address of its own",
	} {
		floating, _ := cluster.ParseLANAddress(setting)
		facts := floatingFacts{
			frontend: cluster.Frontend{FloatingIPs: []cluster.LANAddress{floating}}, members: []addrbook.Entry{{}, agent}, servesAPI: true,
			network: network, lans: network.LANs([]netip.Addr{netip.MustParseAddr("100.64.0.1")}),
			services: []redirect.Floating{{Addr: netip.MustParseAddr("10.1.0.240"), Serves: true}, {Addr: netip.MustParseAddr("10.1.0.241")}},
		}
		wants, problems := facts.wants()
		got := fmt.Sprint(problems)
		for _, w := range wants {
			got += fmt.Sprintf("%s on %s, alone: %v; ", w.Addr, w.LAN.Interface, w.Alone)
		}
		if !strings.Contains(got, want) || !strings.Contains(got, "10.1.0.240 on eth0, alone: false") || len(wants)+len(problems) != 2 {
			t.Errorf("%s: got %s", setting, got)
		}
	}
}
