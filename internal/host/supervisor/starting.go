package supervisor

import "slices"

// Starting reports whether a child that the node needs is waiting to be started.
func (s *Supervisor) Starting() bool {
	return slices.ContainsFunc(s.States(), func(child State) bool { return child.Phase == Waiting && !child.Optional })
}
