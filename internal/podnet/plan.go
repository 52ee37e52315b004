// Package podnet builds a node's part of the pod network: a bridge for its own pods, and VXLAN to the
// others'. All of it follows from the address book, so it heals with no API server.
package podnet

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"

	"rove/internal/book"
	"rove/internal/cluster"
	"rove/internal/datadir"
	"rove/internal/identity"
	"rove/internal/network"
)

const (
	vxlanOverhead = 50
	ethernetMTU   = 1500
)

// Plan is the pod network as one node should have it.
type Plan struct {
	Settings cluster.Settings
	Own      Site
	Others   []Site
	// Senders are the addresses that VXLAN is accepted from. The kernel picks a packet's source by its
	// route, so the device outlasts a move, and any of a member's addresses may be the one.
	Senders []netip.Addr
	MTU     int
}

// Site is one node's pods, and how to reach them.
type Site struct {
	ID      identity.ID
	Pods    netip.Prefix
	Address netip.Addr
}

// NewPlan returns the plan of the node whose page is first. cardMTU is zero if it has no network.
func NewPlan(settings cluster.Settings, pages []book.Page, cardMTU int) Plan {
	if cardMTU == 0 {
		cardMTU = ethernetMTU
	}
	site := func(p book.Page) Site { return Site{p.ID(), p.PodRange(), p.Address} }
	plan := Plan{Settings: settings, Own: site(pages[0]), MTU: cardMTU - vxlanOverhead}
	for _, p := range pages[1:] {
		if p.Node != nil && p.Address.Is4() && p.Address != network.NodeLocal && p.PodRange() != plan.Own.Pods {
			plan.Others = append(plan.Others, site(p))
			plan.Senders = append(plan.Senders, p.Addresses...)
		}
	}
	plan.Senders = slices.DeleteFunc(plan.Senders, func(a netip.Addr) bool { return !a.Is4() })
	slices.SortFunc(plan.Senders, netip.Addr.Compare)
	plan.Senders = slices.Compact(plan.Senders)
	return plan
}

// Tunnel is the address of the site's VXLAN device.
func (s Site) Tunnel() netip.Addr { return s.Pods.Addr() }

// Gateway is the address of the site's bridge.
func (s Site) Gateway() netip.Prefix { return netip.PrefixFrom(s.Pods.Addr().Next(), s.Pods.Bits()) }

// MAC is that of one of the site's devices. Deriving it from the ID saves telling anyone.
func (s Site) MAC(device string) net.HardwareAddr {
	sum := sha256.Sum256([]byte(device + " " + string(s.ID)))
	return append(net.HardwareAddr{0x02}, sum[:5]...)
}

// Ruleset returns the nftables script that replaces rove's table in one step. It holds only addresses.
func (p Plan) Ruleset() string {
	elements := ""
	if len(p.Senders) > 0 {
		elements = "elements = { " + strings.Join(cluster.Strings(p.Senders), ", ") + " }"
	}
	return fmt.Sprintf(`table ip rove
delete table ip rove
table ip rove {
	set senders { type ipv4_addr; %[1]s
	}
	chain input {
		type filter hook input priority filter
		udp dport %[2]d ip saddr != @senders drop
		ip daddr %[3]s iifname != { "lo", %[4]q } drop
	}
	chain forward {
		type filter hook forward priority filter
		iifname %[4]q ip daddr @senders udp dport %[2]d drop comment "masqueraded, a pod would pass for its node"
	}
	chain postrouting {
		type nat hook postrouting priority srcnat + 1
		ip saddr %[5]s ip daddr != { %[6]s, 224.0.0.0/4 } oifname != "lo" masquerade fully-random
	}
}
`, elements, network.VXLANPort, network.NodeLocal, network.Bridge, p.Own.Pods, p.Settings.PodRange())
}

// CNIConfig returns the CNI configuration. backend is how host ports are made: nftables or iptables.
func (p Plan) CNIConfig(backend string) ([]byte, error) {
	type object = map[string]any
	return json.MarshalIndent(object{
		"cniVersion": "1.0.0", "name": "rove",
		"plugins": []object{
			{
				"type": "bridge", "bridge": network.Bridge, "mtu": p.MTU, "isDefaultGateway": true, "hairpinMode": true,
				"ipam": object{
					"type":   "host-local",
					"ranges": [][]object{{{"subnet": p.Own.Pods}}},
					// Leases vanish at a reboot, as their pods do.
					"dataDir": filepath.Join(datadir.Runtime, "ipam"),
				},
			},
			{"type": "portmap", "backend": backend, "capabilities": object{"portMappings": true}},
		},
	}, "", "  ")
}
