// Package plan is what rove and its WireGuard process tell each other. The process outlives rove, so a later rove
// reads its report. That format only grows.
package plan

import (
	"net/netip"
	"path/filepath"
	"time"

	"rove/internal/cluster/identity"
)

// Dir is the folder in which rove and the process meet.
type Dir string

// Key holds the private key, which so lasts for one boot and is never on a disk.
func (d Dir) Key() string { return filepath.Join(string(d), "key") }

// Control is a socket on which the process writes one Report, and then reads any number of Plans.
func (d Dir) Control() string { return filepath.Join(string(d), "control.sock") }

// Handoff is where a server's rove passes on the TCP connections that carry frames.
func (d Dir) Handoff() string { return filepath.Join(string(d), "handoff.sock") }

// Plan is rove's orders.
type Plan struct {
	Self    identity.ID `json:"self"`
	Private [32]byte    `json:"private"`
	Port    uint16      `json:"port"`
	// Relays means that this node passes frames on between its peers.
	Relays bool `json:"relays,omitempty"`
	// Addrs are the host's addresses, with the lengths of their LANs. A change of them is a move.
	Addrs []netip.Prefix `json:"addresses,omitempty"`
	// Inner are the cluster's own ranges. A path through those would lead through the tunnel itself.
	Inner []netip.Prefix `json:"inner,omitempty"`
	Peers []Peer         `json:"peers,omitempty"`
}

// Peer is a member to keep a path to.
type Peer struct {
	ID   identity.ID `json:"id"`
	Key  [32]byte    `json:"key"`
	Port uint16      `json:"port"`
	// Relays means that other peers may be reached through it.
	Relays bool `json:"relays,omitempty"`
	// UDP and TCP are where it may be.
	UDP []netip.AddrPort `json:"udp,omitempty"`
	TCP []netip.AddrPort `json:"tcp,omitempty"`
	// Carries are the ranges that are routed to it. With none, the path is only for relaying.
	Carries []netip.Prefix `json:"carries,omitempty"`
}

// Report is how the process is.
type Report struct {
	// Edition is the argument that it was started with. A rove that would give another replaces it.
	Edition string `json:"edition"`
	// Paths has one for each peer that ranges are routed to.
	Paths map[identity.ID]Path `json:"paths"`
}

// Path is how traffic goes to a peer.
type Path struct {
	Kind Kind `json:"kind"`
	// Endpoint is where packets are sent: to the peer, or else to Relay.
	Endpoint  netip.AddrPort `json:"endpoint,omitzero"`
	Relay     identity.ID    `json:"relay,omitempty"`
	RoundTrip time.Duration  `json:"roundTrip,omitempty"`
	// Obstacle is why the path is not direct.
	Obstacle Obstacle `json:"obstacle,omitempty"`
}

// Kind is a kind of path.
type Kind string

// The kinds, the best first.
const (
	LAN     Kind = "lan"
	Direct  Kind = "direct"
	Relayed Kind = "relayed"
	TCP     Kind = "tcp"
	None    Kind = "none"
)

// Obstacle is what keeps a path from being direct, as far as this node can tell.
type Obstacle string

// The obstacles.
const (
	// NoUDP means that no peer answers this node by UDP.
	NoUDP Obstacle = "no-udp"
	// OwnNAT and PeerNAT mean that the NAT on that side gives its packets another port.
	OwnNAT  Obstacle = "own-nat"
	PeerNAT Obstacle = "peer-nat"
	// Unanswered means that others answer by UDP, and this peer does not.
	Unanswered Obstacle = "unanswered"
)
