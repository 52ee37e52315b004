package report

import (
	"time"

	"rove/internal/mesh/remote"
	"rove/internal/mesh/wire"
)

// The calls about grants, which servers answer.
const (
	GrantAccess  wire.Method[GrantRequest, NewGrant]       = "grant-access"
	ListAccess   wire.Method[wire.None, []Grant]           = "list-access"
	RevokeAccess wire.Method[GrantSelection, AccessChange] = "revoke-access"
	ResumeAccess wire.Method[GrantSelection, AccessChange] = "resume-access"
)

// GrantRequest asks for a kubeconfig that can be taken back.
type GrantRequest struct {
	Name      string        `json:"name"`
	Role      string        `json:"role"`
	Namespace string        `json:"namespace,omitempty"`
	TTL       time.Duration `json:"ttl"`
	// Server is the host:port to put in it, or nothing to have that chosen.
	Server string `json:"server,omitempty"`
}

// Grant describes one without giving it away.
type Grant struct {
	Name      string     `json:"name"`
	Role      string     `json:"role"`
	Namespace string     `json:"namespace,omitempty"`
	Created   time.Time  `json:"created"`
	Expires   time.Time  `json:"expires"`
	State     GrantState `json:"state"`
}

// GrantState says whether a grant counts.
type GrantState string

// The states of a grant.
const (
	Active  GrantState = "active"
	Expired GrantState = "expired"
	// Suspended is one from before a restore.
	Suspended GrantState = "suspended"
)

// NewGrant is one that was just made. Nothing else holds its key.
type NewGrant struct {
	Grant
	Kubeconfig string `json:"kubeconfig"`
	// Server is the host:port in it, and Lasts whether that will survive a move.
	Server   string   `json:"server"`
	Lasts    bool     `json:"lasts"`
	Warnings []string `json:"warnings,omitempty"`
}

// GrantSelection has one of its fields set.
type GrantSelection struct {
	Name string `json:"name,omitempty"`
	// All is for resuming.
	All bool `json:"all,omitempty"`
	// Shared is for revoking every copy of the servers' own kubeconfigs.
	Shared bool `json:"shared,omitempty"`
}

// AccessChange says what has changed, and where that is in force.
type AccessChange struct {
	Names []string `json:"names"`
	// Servers have confirmed it. The others take it up before they answer from the datastore again.
	Servers    []string         `json:"servers"`
	Unanswered []remote.Silence `json:"unanswered"`
}
