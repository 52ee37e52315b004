package book

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"

	"rove/internal/identity"
	"rove/internal/observe"
)

// Offer is one message of an exchange.
type Offer struct {
	// Digest sums up the sender's book. It is in the first message alone.
	Digest []byte `json:"digest,omitempty"`
	// Has is the serial of each card that the sender holds. It follows if the two digests differ.
	Has   map[identity.ID]uint64 `json:"has,omitempty"`
	Cards []Signed               `json:"cards,omitempty"`
}

// Exchange keeps a peer's book and this one alike, for as long as a link lasts. Two books that are alike already
// trade only a digest, and what an exchange holds does not grow with the book: a server has one for each node.
//
// It notifies when Next may have more to say. So does the book.
type Exchange struct {
	observe.Signal
	book   *Book
	digest []byte

	mu sync.Mutex
	// owed is what has to be said besides cards.
	owed Offer
	// opened is whether the peer has said anything.
	opened bool
	// flowing is whether it is known which cards the peer has, and edition how far it has been told.
	flowing bool
	edition uint64
	// shown holds the cards that the peer has shown since the last offer.
	shown map[identity.ID]uint64
}

// Exchange begins one.
func (b *Book) Exchange() *Exchange {
	serials, edition := b.serials()
	sum := sha256.New()
	for _, id := range slices.Sorted(maps.Keys(serials)) {
		fmt.Fprintln(sum, id, serials[id])
	}
	digest := sum.Sum(nil)
	return &Exchange{book: b, digest: digest, owed: Offer{Digest: digest}, edition: edition}
}

// Take enters what the peer has sent.
func (x *Exchange) Take(o Offer) {
	defer x.Notify()
	x.mu.Lock()
	defer x.mu.Unlock()
	// Each step is taken once, so that a peer cannot have the whole book sent again and again.
	first := !x.opened
	if first && slices.Equal(o.Digest, x.digest) {
		x.flowing = true
	} else if first && o.Digest != nil {
		x.owed.Has, _ = x.book.serials()
	}
	// A peer that opens with no digest is sent everything.
	if !x.flowing && (o.Has != nil || first && o.Digest == nil) {
		x.flowing, x.edition = true, 0
		x.shown, _ = x.book.serials()
		for id := range x.shown {
			x.shown[id] = o.Has[id]
		}
	}
	x.opened = true
	for _, signed := range o.Cards {
		if page, err := signed.Open(x.book.Authority()); err == nil {
			if x.shown == nil {
				x.shown = map[identity.ID]uint64{}
			}
			x.shown[page.ID()] = max(x.shown[page.ID()], page.Serial)
			x.book.Add(page)
		}
	}
}

// Next returns what to send, which is zero if there is nothing.
func (x *Exchange) Next() (o Offer) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if o, x.owed = x.owed, (Offer{}); x.flowing {
		o.Cards, x.edition = x.book.since(x.edition, x.shown)
		x.shown = nil
	}
	return o
}

func (b *Book) serials() (serials map[identity.ID]uint64, edition uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	serials = map[identity.ID]uint64{b.own.ID(): b.own.Serial}
	for id, p := range b.peers {
		serials[id] = p.Serial
	}
	return serials, b.edition
}

// since returns the cards that were entered after an edition and are newer than those shown, and the present edition.
func (b *Book) since(edition uint64, shown map[identity.ID]uint64) (cards []Signed, now uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if edition == b.edition {
		return nil, edition
	}
	own := b.own.ID()
	for id, at := range b.entered {
		if at <= edition {
			continue
		}
		page := b.peers[id].Page // which is zero for one that was removed
		if id == own {
			page = b.own
		}
		if page.Serial > shown[id] {
			cards = append(cards, page.Signed)
		}
	}
	return cards, b.edition
}
