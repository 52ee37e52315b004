package podnet

import (
	"fmt"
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
	input := nft.Filter(knftables.InputHook)
	forward := nft.Filter(knftables.ForwardHook)
	output := nft.Filter(knftables.OutputHook)
	postrouting := nft.Hook(knftables.NATType, knftables.PostroutingHook, knftables.SNATPriority+"+1")
	for i, family := range p.Settings.Families() {
		ip := family.Nft()
		input.Add(`%s daddr %s iifname != { "lo", %q } drop`, ip, family.NodeLocal(), wellknown.Bridge)
		if family == wellknown.IPv4 || p.Settings.IPv6Masq == cluster.Yes {
			postrouting.Add(`%[1]s saddr %s %[1]s daddr != { %[3]s, %s } oifname != "lo" masquerade fully-random`, ip, p.Own.Pods[i], p.Settings.PodRanges[i], multicast[family])
		}
		if p.Settings.VPN == cluster.Tailscale {
			// Tailscale offers the bridge's address as a way to this host, which would tunnel it through itself.
			output.Add("meta mark & 0xff0000 == 0x80000 %s daddr %s drop", ip, p.Settings.PodRanges[i])
		}
	}
	if p.Settings.Backend == cluster.VXLAN {
		ip := p.Settings.Primary().Nft()
		port := fmt.Sprint("udp dport ", wellknown.VXLANPort)
		if len(p.Senders) > 0 {
			senders := "{ " + strings.Join(cluster.Strings(p.Senders), ", ") + " }"
			input.Add("%s %s saddr %s accept", port, ip, senders)
			// Masqueraded, a pod would pass for its node.
			forward.Add("iifname %q %s daddr %s %s drop", wellknown.Bridge, ip, senders, port)
			// While the VPN is down, the default route would carry pod traffic in the clear.
			if p.Settings.VPN == cluster.Tailscale && p.Own.Address.IsValid() {
				output.Add("%[1]s %[2]s daddr %s %[2]s saddr != %[4]s drop", port, ip, senders, p.Own.Address)
			}
		}
		input.Add("%s drop", port)
	}
	return nft.Table{Name: Table, Chains: []*nft.Chain{input, forward, output, postrouting}}
}
