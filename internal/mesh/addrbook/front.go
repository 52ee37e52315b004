package addrbook

import (
	"net/netip"

	"rove/internal/cluster"
)

// Front is a node's part in floating addresses. It is empty in a cluster that has none.
type Front struct {
	// Subnets are those of its LANs, the main one of each family first.
	Subnets []netip.Prefix `json:"subnets,omitempty"`
	// HardwareAddrs are those of its interfaces, any of which may answer ARP for an address that it holds.
	HardwareAddrs []string     `json:"hardwareAddresses,omitempty"`
	Holds         []netip.Addr `json:"holds,omitempty"`
	// Taken are those that it has lately found on another machine.
	Taken []netip.Addr `json:"taken,omitempty"`
}

// PublishFront makes front a part of this node's info, now and whenever that is published.
func (b *Book) PublishFront(front Front) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.front = front
	return b.publishIfNew(b.own.NodeInfo)
}

// Frontend returns the cluster's, as far as this node has heard.
func (b *Book) Frontend() cluster.Frontend {
	b.mu.Lock()
	defer b.mu.Unlock()
	joined := b.membership.Trust.Settings.Frontend
	if b.stateOutranks(func(s cluster.State) uint64 { return s.Frontend.Revision }, joined.Revision) {
		return b.states[0].State.Frontend
	}
	return joined
}
