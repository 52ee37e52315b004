package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/host/tailscale"
)

// FirewallMode says who adds the rules that a node needs to its host's firewalls.
type FirewallMode string

// The modes.
const (
	AutoFirewall   FirewallMode = "auto"
	ManualFirewall FirewallMode = "manual"
)

// networkSettings are the rows of the table that are about addresses and the pod network.
var networkSettings = []Setting{
	{
		Name: "node-ip", Short: "i",
		Help:  "use this address, or the one in this range, and wait while there is none; one for each family",
		field: perFamily("ADDRESS|RANGE", parseRange, func(c *Config) *[]Range { return &c.NodeIPs }),
	},
	{
		Name: "node-iface", Alias: "flannel-iface",
		Help:  "use this interface's address, and wait while it has none",
		field: one("INTERFACE", parseInterface, func(c *Config) *string { return &c.NodeIface }),
	},
	{
		Name:  "node-external-ip",
		Help:  "an address that leads to this node from outside",
		field: list("ADDRESS", parseAddress, func(c *Config) *[]netip.Addr { return &c.ExternalIPs }),
	},
	{
		Name:  "node-internal-dns",
		Help:  "an internal DNS name to list on this Node",
		field: list("NAME", parseDomain, func(c *Config) *[]string { return &c.InternalNames }),
	},
	{
		Name:  "node-external-dns",
		Help:  "an external DNS name to list on this Node",
		field: list("NAME", parseDomain, func(c *Config) *[]string { return &c.ExternalNames }),
	},
	{
		Name:  "bind-address",
		Help:  "the only address, besides loopback, that the API and the kubelet listen on; it becomes the node's address",
		field: one("ADDRESS", parseBindAddress, func(c *Config) *netip.Addr { return &c.BindAddress }),
	},
	{
		Name: "firewall", Default: string(AutoFirewall),
		Help:  "auto lets pods and members through the host's firewall; with manual, rove adds no rule, and rove status lists those that it needs",
		field: one("FIREWALL", oneOf(AutoFirewall, ManualFirewall), func(c *Config) *FirewallMode { return &c.Firewall }),
	},
	{
		Name: "lb-server-port", Default: strconv.Itoa(wellknown.BalancerPort),
		Help:  "the port of the API load balancer on 127.0.0.1",
		field: one("PORT", parsePort, func(c *Config) *uint16 { return &c.BalancerPort }),
	},
	{
		Name: "wireguard-port", Default: strconv.Itoa(wellknown.DefaultWireGuardPort),
		Help:  "this node's UDP port for encrypted pod traffic; behind NAT, forward the same number",
		field: one("PORT", parsePort, func(c *Config) *uint16 { return &c.WireGuardPort }),
	},
	{
		Name: "vpn-auth", K3s: "K3S_VPN_AUTH",
		Help:  "run over Tailscale: name=tailscale[,joinKey=KEY][,controlServerURL=URL][,extraArgs=A B]",
		field: secret(func(c *Config) *Secret { return &c.VPNAuth }).then(func(c *Config) { c.Cluster.VPN = cluster.Tailscale }),
	},
	{
		Name: "cluster-cidr", Default: cluster.Commas(defaults.PodRanges), ServerOnly: true, ClusterWide: true,
		Help:  "the range of pods' addresses in each family, of which each node takes a part",
		field: perFamily("RANGE", parseNetwork, func(c *Config) *[]netip.Prefix { return &c.Cluster.PodRanges }),
	},
	{
		Name: nodeMaskIPv4, Default: strconv.Itoa(defaults.NodeBits(wellknown.IPv4)), ServerOnly: true, ClusterWide: true,
		Help:  "the prefix length of each node's part of cluster-cidr",
		field: one("16-28", parseBits(16, 28), func(c *Config) *int { return &c.Cluster.NodeBitsIPv4 }),
	},
	{
		Name: nodeMaskIPv6, Default: strconv.Itoa(defaults.NodeBits(wellknown.IPv6)), ServerOnly: true, ClusterWide: true,
		Help:  "the same for IPv6",
		field: one("48-124", parseBits(48, 124), func(c *Config) *int { return &c.Cluster.NodeBitsIPv6 }),
	},
	{
		Name: "service-cidr", Default: cluster.Commas(defaults.ServiceRanges), ServerOnly: true, ClusterWide: true,
		Help:  "the range of Services' addresses",
		field: perFamily("RANGE", parseNetwork, func(c *Config) *[]netip.Prefix { return &c.Cluster.ServiceRanges }),
	},
	{
		Name: "cluster-dns", Default: cluster.Commas(defaults.DNS), ServerOnly: true, ClusterWide: true,
		Help:  "the DNS Service's address; unless given, the tenth in service-cidr",
		field: perFamily("ADDRESS", parseAddress, func(c *Config) *[]netip.Addr { return &c.Cluster.DNS }),
	},
	{
		Name: "cluster-domain", Default: defaults.Domain, ServerOnly: true, ClusterWide: true,
		Help:  "the DNS domain of Services",
		field: one("DOMAIN", parseDomain, func(c *Config) *string { return &c.Cluster.Domain }),
	},
	{
		Name: "service-node-port-range", Default: defaults.NodePorts, ServerOnly: true, ClusterWide: true,
		Help:  "the ports that NodePort Services may take",
		field: one("FIRST-LAST", parsePortRange, func(c *Config) *string { return &c.Cluster.NodePorts }),
	},
	{
		Name: "flannel-backend", Default: string(defaults.Backend), ServerOnly: true, ClusterWide: true,
		Help:  "how pods reach other nodes: vxlan, wireguard-native to encrypt all of it, host-gw on one LAN, or none to bring a CNI of your own; restart a server to change it",
		field: one("BACKEND", parseBackend, func(c *Config) *cluster.Backend { return &c.Cluster.Backend }),
	},
	{
		Name: "cni", ClusterWide: true, ServerOnly: true,
		Help:  "RKE2's name for flannel-backend: canal and flannel mean rove's own network, and none means none",
		field: field{List, "CNI", storeCNI},
	},
	{
		Name: "flannel-ipv6-masq", ServerOnly: true, ClusterWide: true,
		Help:  "masquerade pods' IPv6 addresses behind their node's, as is always done for IPv4",
		field: sharedToggle(func(c *Config) *cluster.Flag { return &c.Cluster.IPv6Masq }),
	},
	{
		Name: "flannel-external-ip", ServerOnly: true, ClusterWide: true,
		Help:  "send pod traffic to nodes' node-external-ip",
		field: sharedToggle(func(c *Config) *cluster.Flag { return &c.Cluster.ViaExternal }),
	},
}

func parseBackend(text string) (cluster.Backend, error) {
	if lower := strings.ToLower(text); lower == "wireguard" || lower == "ipsec" {
		return "", errors.New("k3s has dropped that one too: give wireguard-native")
	}
	return oneOf(cluster.VXLAN, cluster.WireGuard, cluster.HostGW, cluster.NoBackend)(text)
}

func parseBits(least, most int) func(string) (int, error) {
	return func(text string) (int, error) {
		bits, err := strconv.Atoi(strings.TrimPrefix(text, "/"))
		if err != nil || bits < least || bits > most {
			return 0, fmt.Errorf("write a prefix length from %d to %d", least, most)
		}
		return bits, nil
	}
}

func parseBindAddress(text string) (netip.Addr, error) {
	if addr, _ := netip.ParseAddr(text); addr.IsUnspecified() || addr == wellknown.Loopback {
		return addr, nil
	}
	return parseAddress(text)
}

// Bound returns the one address to listen on, if not all.
func (c Config) Bound() (addr netip.Addr, only bool) {
	return c.BindAddress, c.BindAddress.IsValid() && !c.BindAddress.IsUnspecified()
}

// Balancer is the only API address that components know.
func (c Config) Balancer() netip.AddrPort { return wellknown.Local(c.BalancerPort) }

const directEgress = "disabled"

// Tunnels reports whether the API server reaches nodes through their links.
func (c Config) Tunnels() bool { return c.Egress != directEgress }

// VPN returns what vpn-auth says, which is nothing if it is not set.
func (c Config) VPN() (tailscale.Auth, error) {
	if !c.VPNAuth.IsSet() {
		return tailscale.Auth{}, nil
	}
	var auth tailscale.Auth
	text, err := c.VPNAuth.Reveal()
	if err == nil && text == "" {
		err = fmt.Errorf("the file is empty: %w", fs.ErrNotExist)
	} else if err == nil {
		auth, err = tailscale.ParseAuth(text)
	}
	if err != nil {
		return auth, fmt.Errorf("vpn-auth: %w", err)
	}
	return auth, nil
}

// Demand returns what is asked of the node's addresses in a cluster with these settings.
func (c Config) Demand(settings cluster.Settings) nodeip.Demand {
	d := nodeip.Demand{Families: settings.Families(), Interface: c.NodeIface, OnVPN: settings.VPN == cluster.Tailscale}
	for _, r := range c.NodeIPs {
		d.Ranges = append(d.Ranges, r.Prefix)
	}
	if c.BindAddress.IsGlobalUnicast() {
		d.Ranges = slices.Insert(d.Ranges, 0, wellknown.Single(c.BindAddress)) // the first of a family counts
	}
	return d
}
