package report

import (
	"time"

	"rove/internal/cluster"
	"rove/internal/mesh/wire"
)

// GetSnapshots lists those in a server's own snapshot stores.
const GetSnapshots wire.Method[wire.None, []Snapshot] = "snapshots"

// Snapshot describes a snapshot.
type Snapshot struct {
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
	// Server is the name of the one that has it, where several were asked.
	Server string `json:"server,omitempty"`
}
