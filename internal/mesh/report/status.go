// Package report is what nodes tell commands: the calls, and the types that "-o json" prints, whose fields are only ever
// added. It builds on any system.
package report

import (
	"net/netip"

	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/wire"
)

// GetStatus needs no API server, and no quorum.
const GetStatus wire.Method[wire.None, Status] = "status"

// Status is how a node is.
type Status struct {
	// Ready means that this node can run a pod with working Services and DNS.
	Ready   bool       `json:"ready"`
	Version string     `json:"version"`
	Cluster cluster.ID `json:"cluster,omitempty"`
	// CACertHash is what a joiner may give as ca-cert-hash.
	CACertHash string        `json:"caCertHash,omitempty"`
	Node       Node          `json:"node"`
	Address    nodeip.Choice `json:"address,omitzero"`
	// LAN is the subnet that the address is in.
	LAN netip.Prefix `json:"lan,omitzero"`
	// SecondAddress is the one in the other family of a dual-stack node.
	SecondAddress netip.Addr              `json:"secondAddress,omitzero"`
	Floating      []Floating              `json:"floating,omitempty"`
	Peers         []Peer                  `json:"peers"`
	Datastore     *Datastore              `json:"datastore,omitempty"`
	Firewalls     []health.FirewallReport `json:"firewalls,omitempty"`
	Components    []health.Component      `json:"components"`
	Conditions    []health.Condition      `json:"conditions"`
}

// Node says who a member is.
type Node struct {
	Name string       `json:"name"`
	ID   identity.ID  `json:"id"`
	Role cluster.Role `json:"role"`
}

// Floating is a floating address, and the node that holds it.
type Floating struct {
	Address netip.Addr `json:"address"`
	Node    string     `json:"node"`
}

// Peer is another member.
type Peer struct {
	Node
	Address netip.Addr `json:"address,omitzero"`
	State   PeerState  `json:"state"`
	Version string     `json:"version,omitempty"`
	// Via is the far end of the link.
	Via netip.Addr `json:"via,omitzero"`
	// Path is that of pods' traffic, if both nodes run pods on rove's network.
	Path *Path `json:"path,omitempty"`
}

// PeerState is how this node stands with a peer.
type PeerState string

// The states of a peer.
const (
	Linked PeerState = "linked"
	// Seen is an agent that a server is linked to. Agents have no links with each other.
	Seen PeerState = "seen"
	Lost PeerState = "lost"
)
