package apihooks

import (
	"errors"
	"slices"
)

// Readiness is a Node's Ready condition, in one boot of its machine.
type Readiness struct {
	Ready           bool
	Message, BootID string
}

// stillStarting is all that is wrong with a kubelet in its first moment. If that lasts, the kubelet exits.
const stillStarting = "CSINode is not yet initialized"

// CheckReadiness refuses the report of a kubelet that has just been restarted, and says that it is not ready only for that.
// The controller manager would take the node's pods out of their Services, though those have run all along.
func CheckReadiness(groups []string, before, after Readiness) error {
	if slices.Contains(groups, kubeletGroup) && before.Ready && after == (Readiness{Message: stillStarting, BootID: before.BootID}) {
		return errors.New("a kubelet's restart does not make its node unready")
	}
	return nil
}
