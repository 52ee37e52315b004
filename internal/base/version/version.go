// Package version says which build this is, and which builds may meet.
package version

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/version"

	"rove/internal/base/fault"
)

// Rove is set by the linker.
var Rove = "devel"

// Kubernetes is the version of the Kubernetes inside. It is set by the linker.
var Kubernetes = "unknown"

// Build is what a binary holds.
type Build struct {
	Rove       string `json:"rove"`
	Kubernetes string `json:"kubernetes"`
}

// This returns the running binary's.
func This() Build { return Build{Rove, Kubernetes} }

// ahead returns by how many minor versions of Kubernetes b leads other, or zero if either is unknown.
func (b Build) ahead(other Build) int {
	own, ownErr := version.ParseGeneric(b.Kubernetes)
	others, othersErr := version.ParseGeneric(other.Kubernetes)
	if ownErr != nil || othersErr != nil {
		return 0
	}
	return int(own.Minor()) - int(others.Minor())
}

// Reads returns why b cannot take over data that writer wrote.
func (b Build) Reads(writer Build) error {
	if b.ahead(writer) < 0 {
		return fault.Errorf("Kubernetes %s wrote this data, and this rove holds the older %s", writer.Kubernetes, b.Kubernetes).
			Remedy("run the newer rove; to go back, restore a snapshot from before the upgrade")
	}
	return nil
}

// Follows returns why a server that ran last cannot go on with b.
func (b Build) Follows(last Build) error {
	if b.ahead(last) > 1 {
		return fault.Errorf("this server last ran Kubernetes %s, and Kubernetes may not skip a minor version on the way to %s", last.Kubernetes, b.Kubernetes).
			Remedy("run a rove with each minor version in turn")
	}
	return b.Reads(last)
}

// Serves returns why a server with b cannot be in one cluster with another node, by Kubernetes's rules.
func (b Build) Serves(other Build, otherIsServer bool) error {
	lead := b.ahead(other)
	if otherIsServer && (lead < -1 || lead > 1) {
		return fmt.Errorf("servers with Kubernetes %s and %s are more than one minor version apart", b.Kubernetes, other.Kubernetes)
	}
	if !otherIsServer && (lead < 0 || lead > 3) {
		return fmt.Errorf("an agent with Kubernetes %s is newer than a server with %s, or more than three minor versions older", other.Kubernetes, b.Kubernetes)
	}
	return nil
}
