// Package adminapi is how commands talk to the running node, over a socket that only its owner can reach.
package adminapi

import (
	"time"

	"rove/internal/host/firewall"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
	"rove/internal/store/snapshots"
)

// The calls.
const (
	GetStatus = report.GetStatus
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

type (
	// Status is what "rove status -o json" prints.
	Status = report.Status
	// Node says who a member is.
	Node = report.Node
	// Peer is another member.
	Peer = report.Peer
)

// The states of a peer.
const (
	Linked = report.Linked
	Seen   = report.Seen
	Lost   = report.Lost
)

// Kubeconfig is an administrator's, for another machine.
type Kubeconfig struct {
	Text   string `json:"text"`
	Server string `json:"server"`
	// Lasts is whether Server will survive a move.
	Lasts bool `json:"lasts"`
	// Grant is the name under which it can be revoked. If there is none, a warning says why.
	Grant    string   `json:"grant,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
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
