package mesh

import (
	"net/netip"

	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
)

// path is how good a way to a server is.
type path int

// From the worst to the best.
const (
	// relayed is through a load balancer, say, which cannot aim a second connection at the same server.
	relayed path = iota
	// overVPN is to a server that may also be reached on a LAN.
	overVPN
	direct
)

func pathTo(server addrbook.Entry, at netip.AddrPort) path {
	switch {
	case at.Addr().IsLoopback():
		return direct
	case !server.Answers(at):
		return relayed
	case !server.Shortest(at.Addr()):
		return overVPN
	}
	return direct
}

// pathOf judges an outbound link by the newest node info of its server.
func (m *Mesh) pathOf(l *link.Link) path {
	server := l.Peer.Entry
	if known, _ := m.Book.Peer(server.ID()); known.Serial > server.Serial {
		server = known.Entry
	}
	return pathTo(server, l.Remote)
}

// improves reports whether a new link to a server should replace the old one.
func (m *Mesh) improves(next, old *link.Link) bool {
	return next.Peer.Boot != old.Peer.Boot || m.pathOf(next) > m.pathOf(old)
}
