package addrbook

import (
	"net/netip"
	"slices"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
)

// PodNetwork is what a node says of its part in the pod network. Both ends of a pair derive their backend from it.
type PodNetwork struct {
	// Choice is the backend that it has taken up.
	Choice cluster.BackendChoice `json:"choice,omitzero"`
	// Key and Port are its WireGuard's. Port is zero if it has none.
	Key  []byte `json:"key,omitempty"`
	Port uint16 `json:"port,omitempty"`
	// Outside is the address that servers see it at, if that is not its own.
	Outside netip.Addr `json:"outside,omitzero"`
	// Answers means that it answers tries of VXLAN.
	Answers bool `json:"answers,omitempty"`
	// Apart are the nodes that its VXLAN does not reach. ApartFromAll stands for more than MaxApart.
	Apart        []identity.ID `json:"apart,omitempty"`
	ApartFromAll bool          `json:"apartFromAll,omitempty"`
}

// MaxApart bounds node info.
const MaxApart = 64

// WireGuardKeySize is that of a public key.
const WireGuardKeySize = 32

// HasWireGuard reports whether the node can be a peer, or a relay.
func (n PodNetwork) HasWireGuard() bool { return n.Port != 0 && len(n.Key) == WireGuardKeySize }

// IsApartFrom reports whether the node has found that its VXLAN does not reach another.
func (n PodNetwork) IsApartFrom(id identity.ID) bool {
	return n.ApartFromAll || slices.Contains(n.Apart, id)
}

// Tunnelled reports whether the pods of two nodes reach each other by WireGuard: by the cluster's choice, or for want of VXLAN.
func Tunnelled(settings cluster.Settings, a, b Entry) bool {
	if a.Node == nil || b.Node == nil {
		return false
	}
	backend := settings.Between(a.Network.Choice, b.Network.Choice)
	if backend != cluster.VXLAN {
		return backend == cluster.WireGuard
	}
	if !a.Network.HasWireGuard() || !b.Network.HasWireGuard() {
		return false
	}
	// An ID costs a hash, and most nodes list none.
	return a.Network.isApart() && a.Network.IsApartFrom(b.ID()) || b.Network.isApart() && b.Network.IsApartFrom(a.ID())
}

func (n PodNetwork) isApart() bool { return n.ApartFromAll || len(n.Apart) > 0 }

// PublishNetwork changes that part of this node's info, now and whenever that is published.
func (b *Book) PublishNetwork(change func(*PodNetwork)) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.network)
	return b.publishIfNew(b.own.NodeInfo)
}

// ResumeNetwork gives the node's first info of this start its WireGuard. What the last start found out stays, so a
// restart moves no traffic.
func (b *Book) ResumeNetwork(key []byte, port uint16) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.network = b.own.Network
	b.network.Key, b.network.Port = key, port
	b.network.Answers = false
	b.network.Choice = b.backend()
}

// Backend returns the cluster's choice, as far as this node has heard.
func (b *Book) Backend() cluster.BackendChoice {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.backend()
}

func (b *Book) backend() cluster.BackendChoice {
	joined := b.membership.Trust.Settings.Changed
	if b.stateOutranks(func(s cluster.State) uint64 { return s.Backend.Revision }, joined.Revision) {
		return b.states[0].State.Backend
	}
	return joined
}

// Lacking returns the names of the members that are not known to have a capability.
func (b *Book) Lacking(c cluster.Capability) (names []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range b.roster.Entries {
		if e.ID() != b.own.ID() && !b.peers[e.ID()].Capabilities.Has(c) {
			names = append(names, e.Name)
		}
	}
	return names
}
