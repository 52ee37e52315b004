package program

import (
	"fmt"

	"rove/internal/base/version"
)

// Describer is the argv[0] under which rove prints its Description as JSON. Other versions ask, so it never changes.
const Describer = "rove-describe"

// Description is what a build says of itself.
type Description struct {
	version.Build
	// Format is that of its data directory.
	Format int            `json:"format"`
	Stores version.Stores `json:"stores,omitempty"`
}

// Opens returns why this build must not open a data directory that the writer has run on.
func (d Description) Opens(writer Description) error {
	if d.Format < writer.Format {
		return fmt.Errorf("the data directory has format %d, and rove %s reads up to %d", writer.Format, d.Rove, d.Format)
	}
	if d.Reads(writer.Build) != nil {
		return fmt.Errorf("the data was written by Kubernetes %s, and rove %s holds the older %s", writer.Kubernetes, d.Rove, d.Kubernetes)
	}
	return d.Stores.Read(writer.Stores)
}
