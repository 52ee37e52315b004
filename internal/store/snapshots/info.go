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
	// Opens is whether this machine has that token.
	Opens bool `json:"opens"`
	// Revision is the datastore's when the snapshot was taken.
	Revision int64 `json:"revision,omitempty"`
}
