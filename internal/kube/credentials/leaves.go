package credentials

import (
	"cmp"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/pki"
	"rove/internal/mesh/addrbook"
)

// Server names that always reach a server's own API server, ready or not.
const (
	ProbeName = "rove-probe.invalid"
	// LoopbackName is what the API server asks for when it calls itself.
	LoopbackName = "apiserver-loopback-client"
)

// MetricsName is the server name by which Prometheus reaches rove on a server's port.
const MetricsName = "rove-metrics.invalid"

// NetworkGroup may read what kube-proxy and DNS need. A node's own identity reads only its own Node.
const NetworkGroup = "rove:network"

// Kind is one of the certificates that every node has. Kinds cross the wire.
type Kind string

// The kinds.
const (
	KubeletClient  Kind = "kubelet-client"
	KubeletServing Kind = "kubelet-serving"
	NetworkClient  Kind = "network-client"
)

// Leaf returns what a node's certificate of this kind claims.
func (k Kind) Leaf(node addrbook.Entry) (leaf pki.Leaf, known bool) {
	own := cluster.Group(node.ID())
	switch k {
	case KubeletClient:
		return pki.Leaf{Name: "system:node:" + node.Name, Groups: []string{"system:nodes", own}, Client: true}, true
	case NetworkClient:
		return pki.Leaf{Name: NetworkGroup + ":" + node.Name, Groups: []string{NetworkGroup, own}, Client: true}, true
	case KubeletServing:
		return pki.Leaf{Name: "system:node:" + node.Name, Hosts: hosts(node)}, true
	}
	return leaf, false
}

func hosts(node addrbook.Entry) []string {
	return slices.Concat([]string{node.Name}, cluster.Strings(node.External), cluster.Strings(node.Chosen()))
}

// APIHosts returns every name and address of the API. Each server has them all, since a load balancer, or
// a server whose own API is down, may pass a connection to any other.
func APIHosts(settings cluster.Settings, roster cluster.Roster, entries []addrbook.Entry) []string {
	all := append(roster.APINames(settings), ProbeName, MetricsName, "::1", wellknown.Loopback.String(), settings.Primary().NodeLocal().String(), settings.APIService().String())
	for _, entry := range entries {
		if entry.IsServer() {
			all = slices.Concat(all, hosts(entry), cluster.Strings(entry.Addresses))
		}
	}
	return all
}

// FrontendHosts returns the API's names on a LAN, and its floating addresses.
func FrontendHosts(frontend cluster.Frontend, id cluster.ID, entries []addrbook.Entry) []string {
	plain, unique := frontend.LocalNames(id)
	all := []string{plain, unique}
	for _, floating := range frontend.FloatingIPs {
		if addr, fixed := floating.Fixed(); fixed {
			all = append(all, addr.String())
		}
	}
	for _, entry := range entries {
		if entry.IsServer() {
			all = append(append(all, entry.LocalName()), cluster.Strings(frontend.Floating(entry.Front.Subnets))...)
		}
	}
	return all
}

// WithoutHosts strikes hosts from a leaf: with the API's, an agent could pose as a server.
func WithoutHosts(leaf pki.Leaf, hosts []string) pki.Leaf {
	leaf.Hosts = slices.DeleteFunc(slices.Clone(leaf.Hosts), func(host string) bool { return slices.Contains(hosts, host) })
	return leaf
}

// LastingAddress returns the host:port by which another machine should call a server, and whether that will
// survive a move.
func LastingAddress(server addrbook.Entry, tlsNames []string) (target string, lasts bool) {
	at := func(host string) string {
		for _, seed := range server.Seeds { // a load balancer may have a port of its own
			if name, _, _ := net.SplitHostPort(seed); name == host {
				return seed
			}
		}
		return net.JoinHostPort(host, strconv.Itoa(int(cmp.Or(server.AdvertisedPort, server.Port))))
	}
	var names, floating []string
	for _, name := range tlsNames {
		if addr, err := netip.ParseAddr(name); err != nil && !strings.HasPrefix(name, "*") && name != "localhost" {
			names = append(names, name)
		} else if addr.IsGlobalUnicast() && !slices.Contains(server.Addresses, addr) {
			floating = append(floating, name)
		}
	}
	if server.OnVPN {
		names = append(names, server.Address.String())
	}
	if best := slices.Concat(names, floating); len(best) > 0 {
		return at(best[0]), true
	}
	return at(append(slices.Clone(server.Addresses), wellknown.Loopback)[0].String()), false
}
