package mesh

import "net/netip"

// Outside returns the address that a server sees this node at, if that is not its own. It may be a NAT's, or a load
// balancer's. known is false while no server has said.
func (m *Mesh) Outside() (outside netip.Addr, known bool) {
	for _, l := range m.Servers() {
		known = known || l.Sees.IsValid()
		// The least, so that the order of the links changes nothing.
		if l.Sees.IsValid() && l.Sees != l.Local.Addr() && (!outside.IsValid() || l.Sees.Less(outside)) {
			outside = l.Sees
		}
	}
	return outside, known
}

// NAT returns the address that servers see this node at, if NAT lies between it and every one of them. known is false
// while no server has said.
func (m *Mesh) NAT() (outside netip.Addr, known bool) {
	if m.Book.Own().IsServer() {
		return netip.Addr{}, true
	}
	for _, l := range m.Servers() {
		if !l.Sees.IsValid() {
			continue
		}
		// A load balancer hides the caller too, and pods' traffic does not go through it.
		if l.Sees == l.Local.Addr() || m.pathOf(l.Link) == relayed {
			return netip.Addr{}, true
		}
		outside = l.Sees
	}
	return outside, outside.IsValid()
}
