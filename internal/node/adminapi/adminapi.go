// Package adminapi is how commands talk to the running node, over a socket that only its owner can reach.
package adminapi

import (
	"net/netip"
	"time"

	"rove/internal/base/health"
	"rove/internal/builtin/podnet"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/host/firewall"
	"rove/internal/host/nodeip"
	"rove/internal/host/supervisor"
	"rove/internal/mesh/wire"
	"rove/internal/store/datastore"
	"rove/internal/store/snapshots"
)

// The calls.
const (
	GetStatus wire.Method[wire.None, Status] = "status"
	// GetFirewalls is that part of the status, which needs no probe.
	GetFirewalls wire.Method[wire.None, []firewall.Report] = "firewalls"
	// Hint takes host:port pairs, and returns the name of the member that was found.
	Hint wire.Method[[]string, string] = "hint"

	// StopKubelet lasts until rove starts again.
	StopKubelet wire.Method[wire.None, wire.None] = "stop-kubelet"

	RotateCertificates wire.Method[wire.None, wire.None] = "rotate-certificates"
	// Leave returns false for the last server, which has no cluster to leave.
	Leave wire.Method[wire.None, bool] = "leave"

	// The rest are for servers.
	// GetKubeconfig takes host:port, or nothing to have that chosen.
	GetKubeconfig wire.Method[string, Kubeconfig] = "kubeconfig"

	RemoveNode  wire.Method[string, wire.None]       = "remove-node"
	CreateToken wire.Method[TokenRequest, NewToken]  = "create-token"
	ListTokens  wire.Method[wire.None, []TokenEntry] = "list-tokens"
	DeleteToken wire.Method[string, wire.None]       = "delete-token"
	// RotateToken takes the new secret, or nothing to have one made.
	RotateToken wire.Method[string, Rotation] = "rotate-token"

	// These return locations.

	SaveSnapshot   wire.Method[snapshots.Request, snapshots.Saved] = "save-snapshot"
	PruneSnapshots wire.Method[snapshots.Request, []string]        = "prune-snapshots"
	DeleteSnapshot wire.Method[snapshots.Request, []string]        = "delete-snapshot"

	ListSnapshots wire.Method[snapshots.Request, []snapshots.Info] = "list-snapshots"
)

// Status is what "rove status -o json" prints. Fields are only ever added.
type Status struct {
	// Ready means that this node can run a pod with working Services and DNS.
	Ready   bool       `json:"ready"`
	Version string     `json:"version"`
	Cluster cluster.ID `json:"cluster,omitempty"`
	// CACertHash is what a joiner may give as ca-cert-hash.
	CACertHash string        `json:"caCertHash,omitempty"`
	Node       Node          `json:"node"`
	Address    nodeip.Choice `json:"address,omitzero"`
	// SecondAddress is the one in the other family of a dual-stack node.
	SecondAddress netip.Addr         `json:"secondAddress,omitzero"`
	Peers         []Peer             `json:"peers"`
	Datastore     *datastore.Status  `json:"datastore,omitempty"`
	Firewalls     []firewall.Report  `json:"firewalls,omitempty"`
	Components    []supervisor.State `json:"components"`
	Conditions    []health.Condition `json:"conditions"`
}

// Node says who a member is.
type Node struct {
	Name string       `json:"name"`
	ID   identity.ID  `json:"id"`
	Role cluster.Role `json:"role"`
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
	Path *podnet.Path `json:"path,omitempty"`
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

// Kubeconfig is an administrator's, for another machine.
type Kubeconfig struct {
	Text   string `json:"text"`
	Server string `json:"server"`
	// Lasts is whether Server will survive a move.
	Lasts bool `json:"lasts"`
}

// TokenRequest asks for an agent token. A TTL of zero means for ever.
type TokenRequest struct {
	TTL         time.Duration `json:"ttl"`
	Description string        `json:"description"`
}

// TokenEntry describes a token without giving it away.
type TokenEntry struct {
	ID          string    `json:"id"`
	Description string    `json:"description,omitempty"`
	Expires     time.Time `json:"expires,omitzero"`
	Expired     bool      `json:"expired"`
}

// NewToken is a token that was just made, and where to use it.
type NewToken struct {
	TokenEntry
	Token  string `json:"token"`
	Server string `json:"server"`
}

// Rotation holds the fingerprints of the server token before and after, and where the new one is.
type Rotation struct {
	Old  string `json:"old"`
	New  string `json:"new"`
	File string `json:"file"`
	// Saved is where the snapshot is that followed, and NotSaved what went wrong with it.
	Saved    []string `json:"saved,omitempty"`
	NotSaved string   `json:"notSaved,omitempty"`
}
