package mesh

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/mesh/beacon"
)

const (
	// knockLife is far more than a link takes to be made.
	knockLife = time.Minute
	maxKnocks = 1024
)

// knocks are the addresses that a beacon of this cluster has lately come from.
type knocks struct {
	observe.Signal
	mu     sync.Mutex
	lapses map[netip.Addr]*time.Timer
}

func (k *knocks) add(addr netip.Addr) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if lapse, known := k.lapses[addr]; known {
		lapse.Reset(knockLife)
		return
	}
	if k.lapses == nil {
		k.lapses = map[netip.Addr]*time.Timer{}
	}
	// Any may make room, since a member knocks until it is let in.
	for other, lapse := range k.lapses {
		if len(k.lapses) < maxKnocks {
			break
		}
		lapse.Stop()
		delete(k.lapses, other)
	}
	k.lapses[addr] = time.AfterFunc(knockLife, func() { k.drop(addr) })
	k.Notify()
}

func (k *knocks) drop(addr netip.Addr) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.lapses, addr)
	k.Notify()
}

func (k *knocks) current() []netip.Addr {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Collect(maps.Keys(k.lapses))
}

// knock sends a beacon that says nothing and asks for nothing, so that a server's firewall learns this node's address.
func (m *Mesh) knock(server netip.Addr) {
	if packet, err := (beacon.Beacon{From: m.Self.Key.ID(), Reply: true}).Seal(m.BeaconKey); err == nil {
		m.sendPacket(packet, netip.AddrPortFrom(server, wellknown.BeaconPort))
	}
}

// Callers are the addresses that members may call from: those in their node info, those of their links, and those
// that their beacons come from. A member that has moved is among the last before it can be among the others.
func (m *Mesh) Callers() observe.Reader[[]netip.Addr] {
	return observe.View(func() []netip.Addr {
		addrs := m.knocks.current()
		for _, p := range m.Book.Peers() {
			addrs = append(addrs, p.Addresses...)
		}
		for _, l := range m.Links() {
			if !l.Outbound {
				addrs = append(addrs, l.Remote.Addr())
			}
		}
		for i, addr := range addrs {
			addrs[i] = addr.Unmap().WithZone("")
		}
		slices.SortFunc(addrs, netip.Addr.Compare)
		return slices.Compact(addrs)
	}, m, m.Book, &m.knocks)
}

// ServerPorts returns the ports that the other servers take links on.
func (m *Mesh) ServerPorts() (ports []uint16) {
	for _, p := range m.Book.Peers() {
		ports = append(ports, p.Port, p.AdvertisedPort)
	}
	return ports
}
