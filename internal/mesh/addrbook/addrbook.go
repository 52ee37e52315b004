package addrbook

import (
	"cmp"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/pki"
)

// Peer is another member: what it says of itself, and what this node has seen of it.
type Peer struct {
	Entry
	Notes
}

// Notes are what links have shown.
type Notes struct {
	// Worked is where a server last answered.
	Worked netip.AddrPort `json:"worked,omitzero"`
	// Knows is the address that this node had when they were last linked.
	Knows netip.Addr `json:"knows,omitzero"`
	// Met is the start that it was in at the last handshake. Unlike its node info, no gossip can replace this.
	Met identity.Boot `json:"met,omitzero"`
}

// Book holds this node's own node info, the newest of every other member, and the cluster state.
type Book struct {
	observe.Signal
	self       identity.Self
	membership cluster.Membership

	mu      sync.Mutex
	own     Entry
	probe   Probe
	network PodNetwork
	front   Front
	peers   map[identity.ID]Peer
	epoch   uint64
	journal journal
	// byName is the order of the peers, and byID that of all members. Both are nil once those have changed.
	byName, byID []identity.ID
	// digest sums up the node infos, and is nil once they have changed. Every link asks for it.
	digest []byte

	// states came from servers, and reported from agents.
	states, reported cluster.History
	// removed has the removals of all that has come from servers.
	removed cluster.Removals
	addons  cluster.Addons
	// roster is empty on an agent.
	roster cluster.Roster
}

// Stored is a book as it is kept on disk.
type Stored struct {
	NodeInfos []Signed              `json:"cards"`
	Notes     map[identity.ID]Notes `json:"notes"`
	States    []cluster.SignedState `json:"states,omitempty"`
	cluster.Removals
}

// New returns a book with what is valid of stored. Its own node info is the stored one, if any, until Publish.
func New(self identity.Self, membership cluster.Membership, stored Stored) (*Book, error) {
	claim, err := membership.Open(self.Key.ID())
	if err != nil {
		return nil, err
	}
	b := &Book{self: self, membership: membership, epoch: claim.Epoch, peers: map[identity.ID]Peer{}, addons: membership.Trust.Settings.Addons}
	b.Remove(stored.Removals)
	for _, signed := range stored.States {
		b.Accept(signed)
	}
	for _, signed := range stored.NodeInfos {
		if entry, err := signed.Open(b.CA()); err == nil && entry.ID() == claim.ID() {
			b.own = entry
		} else if err == nil {
			b.Add(entry)
			b.Note(entry.ID(), func(n *Notes) { *n = stored.Notes[entry.ID()] })
		}
	}
	b.own.Claim = claim
	return b, nil
}

// Former returns the addresses of the servers in stored that are barred, as after a restore.
func (b *Book) Former(stored Stored) (addrs []netip.Addr) {
	for _, signed := range stored.NodeInfos {
		if entry, err := signed.Open(b.CA()); err == nil && entry.IsServer() && entry.ID() != b.Own().ID() && b.Bars(entry.Claim) {
			addrs = append(addrs, entry.Addresses...)
		}
	}
	return addrs
}

// Stored returns the book for keeping.
func (b *Book) Stored() Stored {
	s := Stored{NodeInfos: []Signed{b.Own().Signed}, Notes: map[identity.ID]Notes{}, States: b.States(), Removals: b.Removed()}
	for _, p := range b.Peers() {
		s.NodeInfos, s.Notes[p.ID()] = append(s.NodeInfos, p.Signed), p.Notes
	}
	return s
}

// CA is that of the book's cluster.
func (b *Book) CA() pki.Certificate { return b.membership.Trust.CA }

// Cluster returns the ID of the book's cluster.
func (b *Book) Cluster() cluster.ID { return b.membership.Trust.ID() }

// Epoch returns the latest that this node knows of.
func (b *Book) Epoch() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.epoch
}

// Own returns this node's entry.
func (b *Book) Own() Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.own
}

// Publish makes node info this node's own, unless it says nothing new.
func (b *Book) Publish(info NodeInfo) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.publishIfNew(info)
}

func (b *Book) publishIfNew(info NodeInfo) error {
	info.Probe = b.probe
	info.Network = b.network
	info.Front = b.front
	info.Boot = b.self.Lineage.Current()
	info.Serial = b.own.Serial
	info.Capabilities = cluster.OwnCapabilities()
	if reflect.DeepEqual(info, b.own.NodeInfo) {
		return nil
	}
	// Counting from the number of starts keeps serials rising even if the book was lost.
	return b.publish(info, max(b.own.Serial, info.Boot.Count<<32))
}

func (b *Book) publish(info NodeInfo, after uint64) error {
	info.Serial = after + 1
	signed, err := sign(info, b.membership.MembershipCert, b.self.Key)
	if err != nil {
		return err
	}
	b.own.NodeInfo, b.own.Signed = info, signed
	b.enter(b.own.ID())
	b.Notify()
	return nil
}

// Add takes an entry if it is news.
func (b *Book) Add(entry Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	id := entry.ID()
	known, ok := b.peers[id]
	switch {
	case id == b.own.ID() && entry.Serial > b.own.Serial:
		// A copy of this disk has spoken. Outbid it, or peers would keep its addresses.
		_ = b.publish(b.own.NodeInfo, entry.Serial)
	case id == b.own.ID(), b.bars(entry.Claim), ok && entry.Serial <= known.Serial:
	default:
		b.peers[id] = Peer{entry, known.Notes}
		b.enter(id)
		if !ok || known.Name != entry.Name {
			b.byName, b.byID = nil, nil
		}
		if entry.IsServer() {
			b.epoch = max(b.epoch, entry.Epoch)
			b.purge()
		} else {
			b.NotifyAtMost(Pace(len(b.peers)))
		}
	}
}

// Pace is how often to tell of changes among so many nodes. Whoever is told looks at them all, and may tell them all. So
// changes pile up in a large cluster, and not in a small one.
func Pace(nodes int) time.Duration {
	return (time.Duration(nodes) * time.Millisecond).Truncate(20 * time.Millisecond)
}

// Pace is that of the book's cluster.
func (b *Book) Pace() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return Pace(len(b.peers))
}

func (b *Book) enter(id identity.ID) {
	b.journal.enter(id)
	b.digest = nil
}

// purge drops the peers that are barred, after any change that may bar one.
func (b *Book) purge() {
	for id, p := range b.peers {
		if b.bars(p.Claim) {
			delete(b.peers, id)
			b.journal.forget(id)
			b.byName, b.byID = nil, nil
		}
	}
	b.updateAddons()
	b.digest = nil
	b.Notify()
}

// Bars reports whether a member was removed, or is a server from before the cluster was rebuilt.
func (b *Book) Bars(claim cluster.Claim) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bars(claim)
}

func (b *Book) bars(claim cluster.Claim) bool {
	return b.removed.Has(claim.Member) || claim.IsServer() && claim.Epoch < b.epoch
}

// Note changes the notes on a peer.
func (b *Book) Note(id identity.ID, change func(*Notes)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p, ok := b.peers[id]; ok {
		if change(&p.Notes); p.Notes != b.peers[id].Notes {
			b.peers[id] = p
			b.NotifyAtMost(Pace(len(b.peers)))
		}
	}
}

// Peer finds a peer.
func (b *Book) Peer(id identity.ID) (Peer, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	p, ok := b.peers[id]
	return p, ok
}

// Peers returns the other members, by name.
func (b *Book) Peers() []Peer {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byName == nil {
		b.byName = slices.SortedFunc(maps.Keys(b.peers), func(x, y identity.ID) int {
			return cmp.Or(cmp.Compare(b.peers[x].Name, b.peers[y].Name), slices.Compare(b.peers[x].Key, b.peers[y].Key))
		})
	}
	peers := make([]Peer, len(b.byName))
	for i, id := range b.byName {
		peers[i] = b.peers[id]
	}
	return peers
}

// Entries returns every member's entry, this node's first.
func (b *Book) Entries() []Entry {
	peers := b.Peers()
	entries := append(make([]Entry, 0, 1+len(peers)), b.Own())
	for _, p := range peers {
		entries = append(entries, p.Entry)
	}
	return entries
}
