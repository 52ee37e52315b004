package supervisor

// Find returns the child of this name, or nil.
func (s *Supervisor) Find(name string) *Child {
	for _, child := range s.list() {
		if child.spec.Name == name {
			return child
		}
	}
	return nil
}
