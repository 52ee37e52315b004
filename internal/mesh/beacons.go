package mesh

import (
	"context"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"rove/internal/base/clock"
	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/beacon"
	"rove/internal/mesh/wire"
)

// grace is how long dialling has before beacons start, so that an ordinary restart sends none.
const grace = 200 * time.Millisecond

func (m *Mesh) sendBeacons(ctx context.Context) {
	targets := func() []netip.Addr { return m.situation().beaconTargets(m.Network.Get()) }
	moved, unsubscribe := observe.Wake(m.Network)
	defer unsubscribe()
	for observe.Until(ctx, func() bool { return len(targets()) > 0 }, m, m.Book, m.Network) == nil && observe.Sleep(ctx, grace) {
		for began, list := time.Now(), targets(); len(list) > 0; list = targets() {
			for _, addr := range list {
				m.sendBeacon(netip.AddrPortFrom(addr, wellknown.BeaconPort), false)
			}
			select {
			case <-ctx.Done():
				return
			case <-moved:
				began = time.Now()
				observe.Sleep(ctx, grace)
			case <-time.After(pause(time.Since(began))):
			}
		}
	}
}

func (m *Mesh) sendBeacon(to netip.AddrPort, reply bool) {
	own := m.Book.Own()
	b := beacon.Beacon{From: own.ID(), Port: own.Port, Reply: reply, Epoch: m.Book.Epoch()}
	if reply {
		for _, l := range m.Servers() {
			b.Servers = append(b.Servers, l.Remote)
		}
	}
	if packet, err := b.Seal(m.BeaconKey); err == nil {
		m.sendPacket(packet, to)
	}
}

func (m *Mesh) sendPacket(packet []byte, to netip.AddrPort) {
	// Packets for a neighbour that is gone fill the socket's buffer, and must not hold up the rest.
	_ = m.Beacons.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
	_, _ = m.Beacons.WriteToUDPAddrPort(packet, to)
}

func (m *Mesh) hearBeacons(ctx context.Context) {
	defer m.Beacons.Close()
	defer context.AfterFunc(ctx, func() { m.Beacons.Close() })()
	limit, twins := rate.NewLimiter(100, 200), rate.Sometimes{Interval: time.Second}
	probes := rate.NewLimiter(100, 200)
	epochs := epochWatch{conditions: m.Conditions}
	defer epochs.stop()
	for packet := make([]byte, 1<<16); ctx.Err() == nil; {
		n, from, err := m.Beacons.ReadFromUDPAddrPort(packet)
		if err != nil {
			continue
		}
		if answer, asked := beacon.AnswerEcho(packet[:n], m.BeaconKey, clock.Now()); asked && limit.Allow() {
			m.sendPacket(answer, from)
			continue
		}
		if beacon.IsProbe(packet[:n]) {
			// Strangers have a limit of their own, so that they cannot crowd out beacons.
			if own := m.Book.Own(); own.IsServer() && probes.Allow() {
				m.sendPacket(beacon.AnswerProbe(own.Port), from)
			}
			continue
		}
		b, err := beacon.Open(packet[:n], m.BeaconKey)
		if err != nil || !limit.Allow() {
			continue
		}
		sender := netip.AddrPortFrom(from.Addr().Unmap(), b.Port)
		_, fromHere := m.Network.Get().Find(sender.Addr())
		if !fromHere {
			m.knocks.add(sender.Addr())
		}
		if b.From == m.Self.Key.ID() {
			if !fromHere && b.Port != 0 {
				twins.Do(func() { go m.seekTwin(ctx, sender) })
			}
			continue
		}
		if own := m.Book.Own(); own.IsServer() {
			epochs.hear(b, sender.Addr(), own.Epoch)
		}
		if _, has := newest(m.Servers(), b.From); b.Port != 0 && !has {
			m.Suggest(sender.String())
		}
		for _, server := range b.Servers {
			m.Suggest(server.String())
		}
		if behind := b.Epoch != 0 && b.Epoch < m.Book.Epoch(); !b.Reply && (behind || m.canHelp(b.From)) {
			m.sendBeacon(from, true)
		}
	}
}

// canHelp reports whether a reply would tell a beacon's sender anything. One that is linked to some
// server hears everything from that.
func (m *Mesh) canHelp(sender identity.ID) bool {
	return (m.Book.Own().IsServer() || len(m.Servers()) > 0) && !m.Seen(sender)
}

// Summon sends beacons for an hour to where the servers from before a restore were. One that hears calls, and
// is refused; otherwise it might go on serving the old data.
func (m *Mesh) Summon(ctx context.Context, former []netip.Addr) {
	for began := time.Now(); len(former) > 0 && time.Since(began) < time.Hour && observe.Sleep(ctx, pause(time.Since(began))); {
		for _, addr := range former {
			m.sendBeacon(netip.AddrPortFrom(addr, wellknown.BeaconPort), true)
		}
	}
}

// hintPatience is how long a person waits to hear whether a hint led anywhere.
const hintPatience = 8 * time.Second

// Hint tries a place that a person has named, where a server or an agent may be. It returns the name of a
// member that was found through it.
func (m *Mesh) Hint(ctx context.Context, targets []string) (found string, err error) {
	before := m.situation().linked
	patience, cancel := context.WithTimeout(ctx, hintPatience)
	defer cancel()
	for {
		for _, target := range targets {
			addrs, _ := m.Transport.Resolve(patience, target)
			for _, addr := range addrs {
				m.Suggest(addr.String())
				m.sendBeacon(netip.AddrPortFrom(addr.Addr(), wellknown.BeaconPort), false)
				if found, err = m.dial(ctx, patience, addr, wire.ConnectTimeout); err == nil {
					return found, nil
				}
			}
		}
		links := m.Links()
		if i := slices.IndexFunc(links, func(l Linked) bool { return !before[l.ID] }); i >= 0 {
			return links[i].Peer.Name, nil
		}
		if !observe.Sleep(patience, grace) {
			return "", fault.Errorf("no lost member of this cluster answered at %s", targets[0]).
				Remedy("check that rove runs at that address, and that nothing blocks TCP and UDP port 6443 on the way")
		}
	}
}
