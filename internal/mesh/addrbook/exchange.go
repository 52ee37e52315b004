package addrbook

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"

	"rove/internal/base/observe"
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

// Exchange keeps a peer's book and this one alike, for as long as a link lasts. Two books that are alike already
// trade only a digest, and what an exchange holds does not grow with the book: a server has one for each node.
//
// It notifies when Next may have more to say. So does the book.
type Exchange struct {
	observe.Signal
	book   *Book
	digest []byte

	mu sync.Mutex
	// owed is what has to be said besides node infos.
	owed  Offer
	phase phase
	// edition is how far the peer has been told.
	edition uint64
	// shown holds the node infos that the peer has shown since the last offer.
	shown map[identity.ID]uint64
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
		sum, serials := sha256.New(), b.serials()
		for _, id := range slices.Sorted(maps.Keys(serials)) {
			fmt.Fprintln(sum, id, serials[id])
		}
		b.digest = sum.Sum(nil)
	}
	return &Exchange{book: b, digest: b.digest, owed: Offer{Digest: b.digest}, edition: b.edition}
}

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
		x.owed.Has = x.book.has()
	case x.phase == opening: // with no digest, it is sent everything
		x.phase, x.edition = flowing, 0
	}
	if x.phase == comparing && o.Has != nil {
		x.phase, x.edition, x.shown = flowing, 0, o.Has
	}
	for _, signed := range o.NodeInfos {
		if entry, err := signed.Open(x.book.CA()); err == nil {
			if x.shown == nil {
				x.shown = map[identity.ID]uint64{}
			}
			x.shown[entry.ID()] = max(x.shown[entry.ID()], entry.Serial)
			x.book.Add(entry)
		}
	}
}

// Next returns what to send, which is zero if there is nothing.
func (x *Exchange) Next() (o Offer) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if o, x.owed = x.owed, (Offer{}); x.phase == flowing {
		o.NodeInfos, x.edition = x.book.since(x.edition, x.shown)
		x.shown = nil
	}
	return o
}

func (b *Book) has() map[identity.ID]uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.serials()
}

func (b *Book) serials() map[identity.ID]uint64 {
	serials := map[identity.ID]uint64{b.own.ID(): b.own.Serial}
	for id, p := range b.peers {
		serials[id] = p.Serial
	}
	return serials
}

// since returns the node infos that were entered after an edition and are newer than those shown, and the present edition.
func (b *Book) since(edition uint64, shown map[identity.ID]uint64) (infos []Signed, now uint64) {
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
		entry := b.peers[id].Entry
		if id == own {
			entry = b.own
		}
		if entry.Serial > shown[id] {
			infos = append(infos, entry.Signed)
		}
	}
	return infos, b.edition
}
