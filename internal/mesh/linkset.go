package mesh

import (
	"slices"

	"rove/internal/cluster/identity"
	"rove/internal/mesh/link"
)

// Linked is a live link, and what the peer last said on it.
type Linked struct {
	*link.Link
	News
	// queued is set on an agent's new link until it is up to date. Its pods may reach no others yet, so it is not present.
	queued bool
}

// linkSet holds the live links, oldest first. A server has one for each node and asks about each node, so finding one
// must not walk them all. The zero value is ready for use.
type linkSet struct {
	all, withServers []*Linked
	byPeer           map[identity.ID][]*Linked
}

func (s *linkSet) add(l *link.Link) {
	if s.byPeer == nil {
		s.byPeer = map[identity.ID][]*Linked{}
	}
	linked := &Linked{Link: l, queued: !l.Peer.IsServer()}
	s.all = append(s.all, linked)
	s.byPeer[l.ID] = append(s.byPeer[l.ID], linked)
	if l.Peer.IsServer() {
		s.withServers = append(s.withServers, linked)
	}
}

func (s *linkSet) remove(l *link.Link) {
	is := func(other *Linked) bool { return other.Link == l }
	s.all = slices.DeleteFunc(s.all, is)
	s.withServers = slices.DeleteFunc(s.withServers, is)
	s.byPeer[l.ID] = slices.DeleteFunc(s.byPeer[l.ID], is)
	if len(s.byPeer[l.ID]) == 0 {
		delete(s.byPeer, l.ID)
	}
}

// edit does nothing to a link that has been removed.
func (s *linkSet) edit(l *link.Link, edit func(*Linked)) {
	for _, linked := range s.byPeer[l.ID] {
		if linked.Link == l {
			edit(linked)
		}
	}
}

// copies are what may be read without the mesh's lock.
func copies(links []*Linked) []Linked {
	copied := make([]Linked, len(links))
	for i, l := range links {
		copied[i] = *l
	}
	return copied
}

// Links returns the live links, oldest first.
func (m *Mesh) Links() []Linked {
	m.mu.Lock()
	defer m.mu.Unlock()
	return copies(m.links.all)
}

// Servers returns the links that this node has dialled: one for each server that it reaches.
func (m *Mesh) Servers() []Linked {
	m.mu.Lock()
	servers := copies(m.links.withServers)
	m.mu.Unlock()
	return slices.DeleteFunc(servers, func(l Linked) bool { return !l.Outbound || m.Book.Bars(l.Peer.Claim) })
}

// linksWith returns the live links with one peer, oldest first.
func (m *Mesh) linksWith(id identity.ID) []Linked {
	m.mu.Lock()
	defer m.mu.Unlock()
	return copies(m.links.byPeer[id])
}

// To returns the newest link with a peer, whoever dialled it.
func (m *Mesh) To(id identity.ID) (Linked, bool) { return newest(m.linksWith(id), id) }

func newest(links []Linked, id identity.ID) (Linked, bool) {
	for _, l := range slices.Backward(links) {
		if l.ID == id {
			return l, true
		}
	}
	return Linked{}, false
}
