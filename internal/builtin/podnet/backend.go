package podnet

import (
	"net/netip"

	"github.com/vishvananda/netlink"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/firewall"
	"rove/internal/host/nft"
	"rove/internal/mesh/addrbook"
)

// backend carries pods' traffic to other nodes. A node may use several at once, each for some of its peers.
type backend interface {
	traits(cluster.Settings) Traits
	// mtu returns the largest packet that it takes from pods.
	mtu(s cluster.Settings, interfaceMTU int) int
	// admit adds a peer to a plan. lans are the host's addresses.
	admit(p *Plan, peer addrbook.Entry, lans []netip.Prefix)
	// filter adds its rules.
	filter(Plan, chains)
	// connect makes its device be as the plan has it.
	connect(Plan) error
	routes(Plan, devices) []netlink.Route
}

// chains are those of rove's table.
type chains struct{ prerouting, input, forward, output, postrouting *nft.Chain }

// backends leaves out NoBackend, with which rove makes no network.
var backends = map[cluster.Backend]backend{cluster.VXLAN: vxlan{}, cluster.WireGuard: wireGuard{}, cluster.HostGW: hostGW{}}

// Traits are what the rest of rove has to know of a backend.
type Traits struct {
	// Label names its traffic to a person.
	Label string
	// Device is empty if pods' packets cross the LAN as they are.
	Device string
	// Port is its UDP port, if that is the same on every node.
	Port uint16
	// Module is the part of the kernel that it cannot do without.
	Module string
	// Failure and Remedy are for when its traffic does not pass.
	Failure, Remedy string
}

// TraitsOf returns a backend's. Another CNI has none.
func TraitsOf(name cluster.Backend, s cluster.Settings) Traits {
	if b, ok := backends[name]; ok {
		return b.traits(s)
	}
	return Traits{}
}

// Between returns the backend that carries the traffic of two nodes.
func Between(s cluster.Settings, a, b addrbook.Entry) cluster.Backend {
	if addrbook.Tunnelled(s, a, b) {
		return cluster.WireGuard
	}
	return s.Between(a.Network.Choice, b.Network.Choice)
}

// WithNeeds adds what the pod network needs of the firewalls of the node whose entry is first.
func WithNeeds(needs firewall.Needs, s cluster.Settings, entries []addrbook.Entry) firewall.Needs {
	own := entries[0]
	if own.Node != nil {
		needs.Pods = s.PodRanges
	}
	if own.Node != nil && s.Backend != cluster.NoBackend {
		needs.Devices = []string{wellknown.Bridge}
	}
	for _, name := range possible(s, entries) {
		t := TraitsOf(name, s)
		if name == cluster.WireGuard && own.Network.HasWireGuard() {
			needs.TunnelPorts = append(needs.TunnelPorts, own.Network.Port) // also for a server that only relays
		}
		if own.Node == nil {
			continue
		}
		if t.Port != 0 {
			needs.TunnelPorts = append(needs.TunnelPorts, t.Port)
		}
		if t.Device == "" {
			needs.Routed = true
		} else {
			needs.Devices = append(needs.Devices, t.Device)
		}
	}
	return needs
}

// possible returns the backends that the node whose entry is first uses, or may turn to at any moment.
func possible(s cluster.Settings, entries []addrbook.Entry) []cluster.Backend {
	own := entries[0]
	var all []cluster.Backend
	for _, e := range entries {
		name := s.Between(own.Network.Choice, e.Network.Choice)
		all = with(all, name)
		if name == cluster.VXLAN && own.Network.HasWireGuard() {
			all = with(all, cluster.WireGuard)
		}
	}
	return all
}
