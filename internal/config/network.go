package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"strings"

	"rove/internal/address"
	"rove/internal/cluster"
	"rove/internal/vpn"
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
		Help:  "use this card's address, and wait while it has none",
		field: one("CARD", parseCard, func(c *Config) *string { return &c.NodeIface }),
	},
	{
		Name:  "node-external-ip",
		Help:  "an address that leads to this node from outside",
		field: list("ADDRESS", parseAddress, func(c *Config) *[]netip.Addr { return &c.ExternalIPs }),
	},
	{
		Name: "vpn-auth", K3s: "K3S_VPN_AUTH",
		Help:  "run over Tailscale: name=tailscale[,joinKey=KEY][,controlServerURL=URL][,extraArgs=A B]",
		field: secret(func(c *Config) *Secret { return &c.VPNAuth }).then(func(c *Config) { c.Cluster.VPN = cluster.Tailscale }),
	},
	{
		Name: "cluster-cidr", Default: cluster.Commas(founding.PodRanges), ServerOnly: true, ClusterWide: true,
		Help:  "the range of pods' addresses in each family; a node takes a /24, or a /64",
		field: perFamily("RANGE", parseNetwork, func(c *Config) *[]netip.Prefix { return &c.Cluster.PodRanges }),
	},
	{
		Name: "service-cidr", Default: cluster.Commas(founding.ServiceRanges), ServerOnly: true, ClusterWide: true,
		Help:  "the range of Services' addresses",
		field: perFamily("RANGE", parseNetwork, func(c *Config) *[]netip.Prefix { return &c.Cluster.ServiceRanges }),
	},
	{
		Name: "cluster-dns", Default: cluster.Commas(founding.DNS), ServerOnly: true, ClusterWide: true,
		Help:  "the DNS Service's address; unless given, the tenth in service-cidr",
		field: perFamily("ADDRESS", parseAddress, func(c *Config) *[]netip.Addr { return &c.Cluster.DNS }),
	},
	{
		Name: "cluster-domain", Default: founding.Domain, ServerOnly: true, ClusterWide: true,
		Help:  "the DNS domain of Services",
		field: one("DOMAIN", parseDomain, func(c *Config) *string { return &c.Cluster.Domain }),
	},
	{
		Name: "service-node-port-range", Default: founding.NodePorts, ServerOnly: true, ClusterWide: true,
		Help:  "the ports that NodePort Services may take",
		field: one("FIRST-LAST", parsePortRange, func(c *Config) *string { return &c.Cluster.NodePorts }),
	},
	{
		Name: "flannel-backend", Default: string(founding.Backend), ServerOnly: true, ClusterWide: true,
		Help:  "how pods reach other nodes: vxlan, host-gw on one LAN, or none to bring a CNI of your own",
		field: one("BACKEND", parseBackend, func(c *Config) *cluster.Backend { return &c.Cluster.Backend }),
	},
	{
		Name: "flannel-ipv6-masq", ServerOnly: true, ClusterWide: true,
		Help:  "hide pods' IPv6 addresses behind their node's, as is always done for IPv4",
		field: sharedToggle(func(c *Config) *cluster.Flag { return &c.Cluster.IPv6Masq }),
	},
	{
		Name: "flannel-external-ip", ServerOnly: true, ClusterWide: true,
		Help:  "send pod traffic to nodes' node-external-ip",
		field: sharedToggle(func(c *Config) *cluster.Flag { return &c.Cluster.ViaExternal }),
	},
}

func parseBackend(text string) (cluster.Backend, error) {
	if lower := strings.ToLower(text); strings.HasPrefix(lower, "wireguard") || lower == "ipsec" {
		return "", errors.New("rove has no encrypting backend: run over a VPN, with vpn-auth or node-iface")
	}
	return oneOf(cluster.VXLAN, cluster.HostGW, cluster.NoBackend)(text)
}

// VPN returns what vpn-auth says, which is nothing if it is not set.
func (c Config) VPN() (vpn.Auth, error) {
	if !c.VPNAuth.IsSet() {
		return vpn.Auth{}, nil
	}
	var auth vpn.Auth
	text, err := c.VPNAuth.Reveal()
	if err == nil && text == "" {
		err = fmt.Errorf("the file is empty: %w", fs.ErrNotExist)
	} else if err == nil {
		auth, err = vpn.ParseAuth(text)
	}
	if err != nil {
		return auth, fmt.Errorf("vpn-auth: %w", err)
	}
	return auth, nil
}

// Demand returns what is asked of the node's addresses in a cluster with these settings.
func (c Config) Demand(settings cluster.Settings) address.Demand {
	d := address.Demand{Families: settings.Families(), Card: c.NodeIface, OnVPN: settings.VPN == cluster.Tailscale}
	for _, r := range c.NodeIPs {
		d.Ranges = append(d.Ranges, r.Prefix)
	}
	return d
}
