package mesh

import (
	"context"
	"net"
	"reflect"
	"slices"
	"sync"

	"rove/internal/book"
	"rove/internal/identity"
	"rove/internal/link"
	"rove/internal/observe"
	"rove/internal/wire"
)

// gossipMethod opens the stream that lasts as long as its link. The caller opens it once it has accepted
// the server, and only then does either side count the link.
const gossipMethod wire.Method[wire.None, wire.None] = "gossip"

// News is what a server says of the present moment.
type News struct {
	// Serving is whether its API server is ready.
	Serving bool `json:"serving,omitempty"`
	// Sees lists the members that are linked to it.
	Sees []identity.ID `json:"sees,omitempty"`
}

// rumour is one message of the stream. Cards and Removed hold only what was not sent before.
type rumour struct {
	News
	Cards   []book.Signed `json:"cards,omitempty"`
	Removed []identity.ID `json:"removed,omitempty"`
}

// gossip counts l among the live links, and exchanges books on stream, until l dies.
func (m *Mesh) gossip(l *link.Link, stream net.Conn) {
	defer l.Close()
	if !m.adopt(l) {
		return
	}
	m.Book.Add(l.Peer.Page)
	m.Book.Note(l.Peer.ID(), func(n *book.Notes) { n.Met = l.Peer.Boot })
	m.Log.Info("link up", "peer", l.Peer.Name, "local", l.Local, "remote", l.Remote)
	defer m.Log.Info("link down", "peer", l.Peer.Name, "remote", l.Remote)
	defer m.change(func() {
		m.links = slices.DeleteFunc(m.links, func(other Linked) bool { return other.Link == l })
	})

	known := &serials{highest: map[identity.ID]uint64{}}
	go m.tell(l, stream, known)
	for {
		r, err := wire.Receive[rumour](stream, wire.FromMember)
		if err != nil {
			return
		}
		m.hear(l, r, known)
	}
}

// adopt counts a link. Of two that this node dialled to one server, it keeps the better or the older.
func (m *Mesh) adopt(l *link.Link) (adopted bool) {
	m.change(func() {
		for i, old := range m.links {
			if old.Peer.ID() != l.Peer.ID() || old.Life().Err() != nil {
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
			go old.Close()
			m.links = slices.Delete(m.links, i, i+1)
			break
		}
		m.links, adopted = append(m.links, Linked{Link: l}), true
	})
	return adopted
}

func (m *Mesh) change(edit func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit()
	m.Notify()
}

func (m *Mesh) hear(l *link.Link, r rumour, known *serials) {
	// Cards speak for themselves. The rest is hearsay, and only a server's is believed.
	if l.Peer.IsServer() && !m.Book.Bars(l.Peer.Claim) {
		m.Book.Remove(r.Removed)
		m.change(func() {
			if i := slices.IndexFunc(m.links, func(other Linked) bool { return other.Link == l }); i >= 0 {
				m.links[i].News = r.News
			}
		})
	}
	for _, signed := range r.Cards {
		if page, err := signed.Open(m.Book.Authority()); err == nil {
			known.raise(page)
			m.Book.Add(page)
		}
	}
}

// serials tracks which cards a peer has.
type serials struct {
	mu      sync.Mutex
	highest map[identity.ID]uint64
}

// raise records that the peer has page, and reports whether that is new.
func (s *serials) raise(page book.Page) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.highest[page.ID()]
	s.highest[page.ID()] = max(before, page.Serial)
	return page.Serial > before
}

func (m *Mesh) tell(l *link.Link, stream net.Conn, known *serials) {
	var told News
	toldRemoved := 0
	observe.Loop{
		Inputs: []observe.Source{m, m.Book, m.Serving},
		Step: func(context.Context) error {
			var r rumour
			for _, page := range m.Book.Pages() {
				if known.raise(page) {
					r.Cards = append(r.Cards, page.Signed)
				}
			}
			if m.Book.Own().IsServer() {
				r.News = m.news()
				if removed := m.Book.Removed(); len(removed) > toldRemoved {
					r.Removed, toldRemoved = removed, len(removed)
				}
			}
			if reflect.DeepEqual(r, rumour{News: told}) {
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

func (m *Mesh) news() News {
	n := News{Serving: m.Serving.Get()}
	for _, l := range m.Links() {
		n.Sees = append(n.Sees, l.Peer.ID())
	}
	slices.Sort(n.Sees)
	n.Sees = slices.Compact(n.Sees)
	return n
}
