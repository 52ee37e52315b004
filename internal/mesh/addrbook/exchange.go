package addrbook

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"sync"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
)

// Offer is one message of an exchange.
type Offer struct {
	// Digest sums up the sender's book. It is in the first message alone.
	Digest []byte `json:"digest,omitempty"`
	// Has is the serial of each node info that the sender holds. It follows if the two digests differ.
	Has       map[identity.ID]uint64 `json:"has,omitempty"`
	NodeInfos []Signed               `json:"cards,omitempty"`
}

// perOffer bounds the new node infos in one. A server has an offer on its way to every node, so each has to be small.
const perOffer = 32

// Exchange keeps a peer's book and this one alike, for as long as a link lasts. Two books that are alike already
// trade only a digest, and what an exchange holds does not grow with the book: a server has one for each node.
//
// It notifies when Next may have more to say. So does the book.
type Exchange struct {
	observe.Signal
	book   *Book
	digest []byte
	// leads is set on a server, which sends its serials first. An agent may have a long wait for those, and answers with
	// what it has by then, since other servers tell it the same.
	leads bool
	// caughtUp ends when catchUp is called.
	caughtUp context.Context
	catchUp  context.CancelFunc

	mu sync.Mutex
	// owed is what has to be said besides node infos.
	owed  Offer
	phase phase
	// edition is how far the peer has been told, and compared is the book's when the two were compared.
	edition, compared uint64
	// shown holds the node infos that the peer has shown since it was last told all.
	shown map[identity.ID]uint64
	// withheld holds the serials of other agents that an agent has not passed on, and the peer has yet to show. Servers tell
	// each other of those. If agents did too, each server would hear of each move from every agent.
	withheld map[identity.ID]uint64
	relays   bool
}

// phase only goes forward, so that a peer cannot have the whole book sent again and again.
type phase int

const (
	opening   phase = iota // the peer has said nothing
	comparing              // the digests differ, and its serials are awaited
	flowing                // it is known which node infos it has
)

// Exchange begins one.
func (b *Book) Exchange() *Exchange {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.digest == nil {
		b.digest = b.sum()
	}
	x := &Exchange{book: b, digest: b.digest, owed: Offer{Digest: b.digest}, edition: b.journal.edition, withheld: map[identity.ID]uint64{}}
	x.leads = b.own.IsServer()
	x.caughtUp, x.catchUp = context.WithCancel(context.Background())
	return x
}

// CaughtUp is closed once Next has had no node infos left over, for the first time.
func (x *Exchange) CaughtUp() <-chan struct{} { return x.caughtUp.Done() }

// IsCaughtUp reports whether that has happened.
func (x *Exchange) IsCaughtUp() bool { return x.caughtUp.Err() != nil }

// Take enters what the peer has sent.
func (x *Exchange) Take(o Offer) {
	defer x.Notify()
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case x.phase == opening && slices.Equal(o.Digest, x.digest):
		x.phase = flowing
	case x.phase == opening && o.Digest != nil:
		x.phase = comparing
		if x.leads {
			x.owed.Has = x.book.serials()
		}
	case x.phase == opening: // with no digest, it is sent everything
		x.tellAllBut(nil)
	}
	if x.phase == comparing && o.Has != nil {
		if !x.leads {
			x.owed.Has = x.book.serials()
		}
		x.tellAllBut(o.Has)
	}
	for _, signed := range o.NodeInfos {
		if entry, err := x.book.openInfo(signed); err == nil {
			if x.shown == nil {
				x.shown = map[identity.ID]uint64{}
			}
			x.shown[entry.ID()] = max(x.shown[entry.ID()], entry.Serial)
			if x.withheld[entry.ID()] <= entry.Serial {
				delete(x.withheld, entry.ID())
			}
			x.book.Add(entry)
		}
	}
}

func (x *Exchange) tellAllBut(shown map[identity.ID]uint64) {
	x.phase, x.shown = flowing, shown
	x.edition, x.compared = 0, x.book.edition()
}

// Relay says whether an agent has to pass on other agents' node infos, since the peer cannot hear them from a server.
func (x *Exchange) Relay(relays bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.relays = relays
}

// Next returns what to send, which is zero if there is nothing.
func (x *Exchange) Next() (o Offer) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if o, x.owed = x.owed, (Offer{}); x.phase != flowing {
		return o
	}
	b := x.book
	b.mu.Lock()
	defer b.mu.Unlock()
	for edition, id := range b.journal.after(x.edition) {
		if len(o.NodeInfos) == perOffer {
			x.Notify()
			return o
		}
		x.edition = edition
		peer, isPeer := b.peers[id]
		entry := peer.Entry
		if !isPeer {
			entry = b.own
		}
		switch {
		case entry.Serial <= x.shown[id]:
		case isPeer && !b.own.IsServer() && !entry.IsServer() && edition > x.compared:
			x.withheld[id] = entry.Serial
		default:
			o.NodeInfos = append(o.NodeInfos, entry.Signed)
		}
	}
	x.shown = nil
	x.catchUp()
	for id := range x.withheld {
		peer, isMember := b.peers[id]
		if isMember && x.relays {
			o.NodeInfos = append(o.NodeInfos, peer.Signed)
		}
		if !isMember || x.relays {
			delete(x.withheld, id)
		}
	}
	return o
}

func (b *Book) edition() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.journal.edition
}

func (b *Book) serials() map[identity.ID]uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	serials := map[identity.ID]uint64{b.own.ID(): b.own.Serial}
	for id, p := range b.peers {
		serials[id] = p.Serial
	}
	return serials
}

// openInfo is Signed.Open, but does not check the signatures of what the book holds already. Every server sends that.
func (b *Book) openInfo(signed Signed) (Entry, error) {
	var claimed cluster.Claim
	if err := json.Unmarshal(signed.MembershipCert.Claim, &claimed); err != nil {
		return Entry{}, err
	}
	if held, known := b.Peer(claimed.ID()); known && reflect.DeepEqual(held.Signed, signed) {
		return held.Entry, nil
	}
	return signed.Open(b.CA())
}
