package podnet

import (
	"net/netip"
	"strings"

	"sigs.k8s.io/knftables"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/nft"
)

// Table holds the pod network's rules.
const Table = "rove"

var multicast = [...]string{wellknown.IPv4: "224.0.0.0/4", wellknown.IPv6: "ff00::/8"}

// Ruleset returns rove's table. It holds only addresses.
func (p Plan) Ruleset() nft.Table {
	c := chains{
		prerouting:  nft.Filter(knftables.PreroutingHook), // after kube-proxy has chosen a Service's endpoint
		input:       nft.Filter(knftables.InputHook),
		forward:     nft.Filter(knftables.ForwardHook),
		output:      nft.Filter(knftables.OutputHook),
		postrouting: nft.Hook(knftables.NATType, knftables.PostroutingHook, knftables.SNATPriority+"+1"),
	}
	for i, family := range p.Settings.Families() {
		ip := family.Nft()
		c.input.Add(`%s daddr %s iifname != { "lo", %q } ct state != { established, related } drop`, ip, family.NodeLocal(), wellknown.Bridge)
		if p.Settings.VPN == cluster.Tailscale {
			// Tailscale offers the bridge's address as a way to this host, which would tunnel it through itself.
			c.output.Add("meta mark & 0xff0000 == 0x80000 %s daddr %s drop", ip, p.Settings.PodRanges[i])
		}
	}
	for _, name := range p.Backends {
		backends[name].filter(p, c)
	}
	for i, family := range p.Settings.Families() {
		if family == wellknown.IPv4 || p.Settings.IPv6Masq == cluster.Yes {
			c.postrouting.Add(`%[1]s saddr %s %[1]s daddr != { %[3]s, %s } oifname != "lo" masquerade fully-random`,
				family.Nft(), p.Own.Pods[i], p.Settings.PodRanges[i], multicast[family])
		}
	}
	table := nft.Table{Name: Table, Chains: []*nft.Chain{c.input, c.forward, c.output, c.postrouting}}
	if len(c.prerouting.Rules) > 0 {
		table.Chains = append(table.Chains, c.prerouting)
	}
	return table
}

func setOf(addrs []netip.Addr) string {
	return "{ " + strings.Join(cluster.Strings(addrs), ", ") + " }"
}
