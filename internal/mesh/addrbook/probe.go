package addrbook

import (
	"net/netip"

	"rove/internal/cluster/identity"
)

// Probe is what a node has found out about its pods' network. It names only failures, so it does not change while all is well.
type Probe struct {
	// Addrs answer other nodes' probes, one in each family. There are none while the node has no probe.
	Addrs []netip.Addr `json:"addresses,omitempty"`
	// NAT is the address that the servers see the node at, if that is not its own.
	NAT netip.Addr `json:"nat,omitzero"`
	// Slow means that its uplink is, so a try from or to it needs more time.
	Slow bool `json:"slow,omitempty"`
	// Settled means that each check has either passed or kept failing since the node started.
	Settled bool `json:"settled,omitempty"`
	// Faulty means that pods lack something on the node itself.
	Faulty bool `json:"faulty,omitempty"`
	// Unreached are the nodes whose pods it has tried, and cannot reach.
	Unreached []identity.ID `json:"unreached,omitempty"`
}

// PublishProbe makes probe a part of this node's info, now and whenever that is published.
func (b *Book) PublishProbe(probe Probe) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.probe = probe
	return b.publishIfNew(b.own.NodeInfo)
}
