package config

import (
	"errors"
	"net/netip"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"rove/internal/cluster"
)

// frontendSettings are the rows of the table that are about how people find the cluster.
var frontendSettings = []Setting{
	{
		Name: "cluster-name", Default: cluster.DefaultName, ServerOnly: true, ClusterWide: true,
		Help:  "the cluster's name on a LAN, where NAME.local leads to its servers",
		field: one("NAME", parseClusterName, func(c *Config) *string { return &c.Cluster.Frontend.Name }),
	},
	{
		Name: "disable-mdns", ServerOnly: true, ClusterWide: true,
		Help:  "answer no .local name, on any node",
		field: addonSetting(cluster.MDNS),
	},
	{
		Name: "floating-ip", ServerOnly: true, ClusterWide: true,
		Help:  "an address that one healthy server holds, or a host part such as .200 that follows the servers' subnet; none takes it away",
		field: orNone(perFamily("ADDRESS", cluster.ParseLANAddress, floatingIPs), floatingIPs),
	},
	{
		Name: "load-balancer-pool", ServerOnly: true, ClusterWide: true,
		Help:  "floating addresses to give to LoadBalancers, as FIRST-LAST, a CIDR range, or host parts such as .240-.250; none takes them away",
		field: orNone(list("POOL", cluster.ParseLANRange, pool), pool),
	},
	{
		Name: "service-addresses", Default: string(cluster.AllAddresses), ServerOnly: true, ClusterWide: true,
		Help:  "which of a node's addresses LoadBalancers and NodePorts answer on: all, node for the Node's own, or those in these ranges",
		field: field{List, "SCOPE", storeExposure},
	},
	{
		Name:  "on-move",
		Help:  "a program to run when this node's address changes, with MOVE_OLD_ADDRESS and MOVE_NEW_ADDRESS in its environment",
		field: one("PATH", parsePath[string], func(c *Config) *string { return &c.OnMove }),
	},
}

func floatingIPs(c *Config) *[]cluster.LANAddress { return &c.Cluster.Frontend.FloatingIPs }
func pool(c *Config) *[]cluster.LANRange          { return &c.Cluster.Frontend.Pool }

// orNone lets a list of the whole cluster's be cleared, since leaving it out changes nothing.
func orNone[T any](f field, place func(*Config) *[]T) field {
	add := f.store
	f.store = func(c *Config, v value) (string, error) {
		isNone, earlier := strings.EqualFold(v.text, "none"), *place(c)
		if earlier != nil && (isNone || len(earlier) == 0) {
			return "", errors.New("give none alone")
		}
		if isNone {
			*place(c) = []T{}
			return "none", nil
		}
		return add(c, v)
	}
	return f
}

// maxClusterName leaves room in a DNS label for a part of the cluster's ID.
const maxClusterName = 56

func parseClusterName(text string) (string, error) {
	name := strings.TrimSuffix(strings.ToLower(text), ".local")
	if len(validation.IsDNS1123Label(name)) > 0 || len(name) > maxClusterName {
		return "", errors.New("use at most 56 letters, digits and dashes")
	}
	return name, nil
}

func storeExposure(c *Config, v value) (string, error) {
	exposure := &c.Cluster.Frontend.Exposure
	before := exposure.Scope
	if scope, err := oneOf(cluster.AllAddresses, cluster.NodeAddresses)(v.text); err == nil && before == cluster.AsReleased {
		exposure.Scope = scope
		return string(scope), nil
	}
	r, err := netip.ParsePrefix(v.text)
	if err != nil || before != cluster.AsReleased && before != cluster.InRanges {
		return "", errors.New("write all, or node, or ranges like 192.168.1.0/24")
	}
	exposure.Scope = cluster.InRanges
	exposure.Ranges = append(exposure.Ranges, r.Masked())
	return r.Masked().String(), nil
}
