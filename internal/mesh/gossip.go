package mesh

import (
	"context"
	"net"
	"net/netip"
	"reflect"
	"slices"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

// Gossip opens the stream that lasts as long as its link. The caller opens it once it has accepted
// the server, and only then does either side count the link.
const Gossip wire.Method[wire.None, wire.None] = "gossip"

// News is what a server says of the present moment.
type News struct {
	// Serving is whether its API server is ready.
	Serving bool `json:"serving,omitempty"`
	// Presence is nil until it has called one.
	Presence *Presence `json:"roll,omitempty"`
	// Sees is the address that the link comes from, as the server has it.
	Sees netip.Addr `json:"sees,omitzero"`
}

// Bulletin is one message of the stream. States and Removed are sent only when they have changed.
type Bulletin struct {
	News
	addrbook.Offer
	States []cluster.SignedState `json:"states,omitempty"`
	// Removed stands in for States if either end lacks cluster.KeepsState.
	Removed []identity.ID `json:"removed,omitempty"`
}

// gossip counts l among the live links, and exchanges books on stream, until l dies.
func (m *Mesh) gossip(l *link.Link, stream net.Conn) {
	defer l.Close()
	if !m.adopt(l) {
		return
	}
	m.Book.Add(l.Peer.Entry)
	m.Book.Note(l.ID, func(n *addrbook.Notes) { n.Met = l.Peer.Boot })
	m.Log.Info("link up", "peer", l.Peer.Name, "local", l.Local, "remote", l.Remote)
	defer m.Log.Info("link down", "peer", l.Peer.Name, "remote", l.Remote)
	defer m.change(func() { m.links.remove(l) })

	infos := m.Book.Exchange()
	go m.tell(l, stream, infos)
	if !l.Peer.IsServer() && m.awaitTurn(l, infos) != nil {
		return
	}
	for {
		r, err := wire.Receive[Bulletin](stream, wire.FromMember)
		if err != nil {
			return
		}
		m.hear(l, r, infos)
	}
}

// adopt counts a link. Of two that this node dialled to one server, it keeps the better or the older.
func (m *Mesh) adopt(l *link.Link) (adopted bool) {
	m.change(func() {
		for _, old := range m.links.byPeer[l.ID] {
			if old.Link == l {
				return // a link has one such stream
			}
			if old.Life().Err() != nil {
				continue
			}
			if !l.Outbound && old.Peer.Boot != l.Peer.Boot {
				return // two copies were judged at the same moment; this one calls again, and meets the other
			}
			if !l.Outbound || !old.Outbound {
				continue
			}
			if !m.improves(l, old.Link) {
				return
			}
			old.Close()
			m.links.remove(old.Link)
			break
		}
		m.links.add(l)
		adopted = true
	})
	return adopted
}

func (m *Mesh) change(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
	m.NotifyAtMost(addrbook.Pace(len(m.links.all)))
}

func (m *Mesh) hear(l *link.Link, r Bulletin, infos *addrbook.Exchange) {
	for _, state := range r.States[:min(len(r.States), cluster.MaxStates)] {
		if !l.Peer.IsServer() {
			m.Book.Consider(state)
		} else if !m.Book.Bars(l.Peer.Claim) {
			m.Book.Accept(state)
		}
	}
	// Node infos speak for themselves. The rest is hearsay, and only a server's is believed.
	if l.Peer.IsServer() && !m.Book.Bars(l.Peer.Claim) {
		m.Book.Remove(cluster.Removals{IDs: r.Removed})
		m.change(func() { m.links.edit(l, func(linked *Linked) { linked.News = r.News }) })
	}
	infos.Take(r.Offer)
}

// tell sends what is new, until l dies.
func (m *Mesh) tell(l *link.Link, stream net.Conn, infos *addrbook.Exchange) {
	var told News
	var briefing briefing
	upToDate := l.Peer.IsServer()
	inputs, isAgent := []observe.Source{m.Book, m.Serving, &m.presence, infos}, !m.Book.Own().IsServer()
	if isAgent {
		inputs = append(inputs, m)
	}
	observe.Loop{
		Inputs: inputs,
		Step: func(context.Context) error {
			infos.Relay(isAgent && missesAnother(l.ID, m.Servers()))
			r := Bulletin{Offer: infos.Next()}
			if !upToDate && infos.IsCaughtUp() {
				upToDate = true
				m.change(func() { m.links.edit(l, func(linked *Linked) { linked.queued = false }) })
			}
			if !isAgent {
				r.News = News{Serving: m.Serving.Get(), Sees: l.Remote.Addr()}
			}
			// Before that, an agent would look for those who are present where they no longer are.
			if !isAgent && upToDate {
				r.Presence = m.presence.Get()
			}
			if l.Peer.Capabilities.Has(cluster.KeepsState) {
				r.States = briefing.nextStates(m.Book)
			} else if m.Book.Own().IsServer() {
				r.Removed = briefing.nextRemoved(m.Book)
			}
			if reflect.DeepEqual(r, Bulletin{News: told}) {
				return nil
			}
			told = r.News
			return wire.Send(stream, r)
		},
		Report: func(err error) {
			if err != nil {
				l.Close()
			}
		},
	}.Run(l.Life())
}

// briefing is what one peer has been told of the cluster state.
type briefing struct {
	state   cluster.SignedState
	removed []identity.ID
}

// nextStates returns what a peer with cluster.KeepsState has yet to be told. A server passes on each new state. An agent
// shows once what it has kept, in case the servers have lost it.
func (b *briefing) nextStates(book *addrbook.Book) []cluster.SignedState {
	states, isServer := book.States(), book.Own().IsServer()
	if len(states) == 0 || states[0].Text == b.state.Text || !isServer && !b.state.IsZero() {
		return nil
	}
	b.state = states[0]
	if isServer {
		return states[:1]
	}
	return states
}

// nextRemoved returns what any other peer has yet to be told.
func (b *briefing) nextRemoved(book *addrbook.Book) []identity.ID {
	removed := book.RemovedIDs()
	if slices.Equal(removed, b.removed) {
		return nil
	}
	b.removed = removed
	return removed
}
