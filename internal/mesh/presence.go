package mesh

import (
	"context"
	"encoding/json"
	"slices"

	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
)

// Presence says which members are linked to a server. Every link is told of each change, so it names only those that
// are not: books are alike, and the list is empty while all is well, however large the cluster.
type Presence struct {
	// Absent is sorted.
	Absent []identity.ID `json:"absent,omitempty"`
	// Queue is set while some of those are linked after all, and wait for their turn.
	Queue bool `json:"queue,omitempty"`
}

// UnmarshalJSON sorts the list, which an older server does not.
func (r *Presence) UnmarshalJSON(text []byte) error {
	type plain Presence
	err := json.Unmarshal(text, (*plain)(r))
	slices.Sort(r.Absent)
	return err
}

func presenceOf(members []addrbook.Peer, linked map[identity.ID]bool) *Presence {
	presence := &Presence{}
	for _, p := range members {
		if id := p.ID(); !linked[id] {
			presence.Absent = append(presence.Absent, id)
		}
	}
	slices.Sort(presence.Absent)
	return presence
}

// answered reports whether a member of the book was there. Nobody is, until a server has said.
func (r *Presence) answered(id identity.ID) bool {
	if r == nil {
		return false
	}
	_, absent := slices.BinarySearch(r.Absent, id)
	return !absent
}

// missesAnother reports whether one of these servers has said that another of them is not linked to it.
func missesAnother(id identity.ID, servers []Linked) bool {
	server, _ := newest(servers, id)
	return server.Presence != nil && slices.ContainsFunc(servers, func(other Linked) bool { return !server.Presence.answered(other.ID) })
}

func (m *Mesh) updatePresence(context.Context) error {
	links := m.Links()
	linked := map[identity.ID]bool{}
	for _, l := range links {
		linked[l.ID] = linked[l.ID] || !l.queued
	}
	presence := presenceOf(m.Book.Peers(), linked)
	presence.Queue = slices.ContainsFunc(links, func(l Linked) bool { return !linked[l.ID] })
	m.presence.Set(presence)
	return nil
}

// AwaitsTurn reports whether this agent is linked, and no server has yet told it of the other nodes.
func (m *Mesh) AwaitsTurn() bool {
	servers := m.Servers()
	told := slices.ContainsFunc(servers, func(l Linked) bool { return l.Presence != nil })
	return !m.Book.Own().IsServer() && len(servers) > 0 && !told
}

// Seen reports whether a member is linked to this node, or to a server that is.
func (m *Mesh) Seen(id identity.ID) bool {
	_, known := m.Book.Peer(id)
	m.mu.Lock()
	defer m.mu.Unlock()
	reports := func(server *Linked) bool { return server.Presence.answered(id) }
	return len(m.links.byPeer[id]) > 0 || known && slices.ContainsFunc(m.links.withServers, reports)
}

// Present returns the entries of the members that are up, this node's first. A server counts once it has sent its news.
func (m *Mesh) Present() []addrbook.Entry { return m.presentBy(m.Links()) }

// AllPresent is Present for a server that acts on who is missing. It returns nothing while a running agent might be
// left out, because it waits for its turn here or at another server.
func (m *Mesh) AllPresent() []addrbook.Entry {
	links := m.Links()
	if slices.ContainsFunc(links, Linked.hidesAgents) {
		return nil
	}
	return m.presentBy(links)
}

func (l Linked) hidesAgents() bool {
	return l.queued || l.Peer.IsServer() && (l.Presence == nil || l.Presence.Queue)
}

func (m *Mesh) presentBy(links []Linked) []addrbook.Entry {
	linked := map[identity.ID]bool{}
	var reports []*Presence
	for _, l := range links {
		if l.Presence != nil {
			reports = append(reports, l.Presence)
		}
		linked[l.ID] = linked[l.ID] || !l.Outbound && !l.queued || l.Presence != nil
	}
	present := []addrbook.Entry{m.Book.Own()}
	for _, p := range m.Book.Peers() {
		id := p.ID()
		if linked[id] || slices.ContainsFunc(reports, func(r *Presence) bool { return r.answered(id) }) {
			present = append(present, p.Entry)
		}
	}
	return present
}
