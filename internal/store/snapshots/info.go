package snapshots

import (
	"time"

	"rove/internal/cluster"
)

// Info describes a snapshot.
type Info struct {
	Name     string     `json:"name"`
	Location string     `json:"location"`
	Size     int64      `json:"size"`
	Created  time.Time  `json:"created,omitzero"`
	Cluster  cluster.ID `json:"cluster,omitempty"`
	// Token is the fingerprint of the server token that it needs.
	Token        string `json:"token,omitempty"`
	CurrentToken bool   `json:"currentToken"`
}
