package mesh

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

func (m *Mesh) situation() situation {
	s := situation{own: m.Book.Own(), peers: m.Book.Peers(), dialled: map[identity.ID]path{}, linked: map[identity.ID]bool{}}
	s.justStarted = m.endpoint.Uptime() < hintLife
	for _, l := range m.Links() {
		if s.linked[l.ID] = true; l.Outbound {
			s.dialled[l.ID] = m.pathOf(l.Link)
		}
	}
	return s
}

// dialLoop keeps one worker on each target that is worth dialling.
func (m *Mesh) dialLoop(ctx context.Context) {
	workers := observe.Workers[string]{}
	observe.Loop{
		Inputs: []observe.Source{m, m.Book, &m.hints},
		Every:  hintLife,
		Step: func(context.Context) error {
			targets := m.situation().targets(m.hints.current())
			return workers.Keep(ctx, maps.Keys(targets), func(wanted context.Context, target string) error {
				go m.keepDialling(ctx, wanted, target, targets[target])
				return nil
			})
		},
	}.Run(ctx)
}

// keepDialling dials target for as long as it is wanted. The links that it makes last until ctx ends.
func (m *Mesh) keepDialling(ctx, wanted context.Context, target string, wait time.Duration) {
	defer m.Conditions.Clear(health.OtherCluster, target)
	moved, unsubscribe := observe.Wake(m.Network)
	defer unsubscribe()
	var patient sync.Mutex
	for began := time.Now(); ; wait = m.situation().redial(time.Since(began)) {
		select {
		case <-wanted.Done():
			return
		case <-moved:
			began = time.Now()
		case <-time.After(wait):
		}
		err := m.dialAll(ctx, wanted, target, wire.ConnectTimeout)
		// Quick tries find a path as soon as it returns, but never one that is only slow.
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() && patient.TryLock() {
			go func() {
				defer patient.Unlock()
				_ = m.dialAll(ctx, wanted, target, wire.SlowConnectTimeout)
			}()
		}
		if refusal, ok := errors.AsType[*cluster.Refusal](err); err == nil || ok && refusal.Reason != cluster.Busy {
			m.hints.drop(target) // it is known who is there
		}
		if refusal, ok := errors.AsType[*cluster.Refusal](err); ok && refusal.Reason == cluster.OtherCluster && slices.Contains(m.Book.Own().Seeds, target) {
			m.Conditions.Raise(health.OtherCluster, target, fmt.Sprintf("the server at %s is not this node's: %s", target, refusal.Detail))
		}
	}
}

func (m *Mesh) dialAll(ctx, wanted context.Context, target string, limit time.Duration) error {
	addrs, err := m.Transport.Resolve(wanted, target)
	errs := make([]error, len(addrs))
	var wg sync.WaitGroup
	for i, addr := range addrs[:min(len(addrs), addrbook.MaxAddresses)] {
		wg.Go(func() {
			_, errs[i] = m.dial(ctx, wanted, addr, limit)
			// Beacons go only to known addresses, and this one may come from DNS or a hint.
			if errs[i] != nil && wanted.Err() == nil && (len(m.situation().lostServers()) > 0 || slices.Contains(m.hints.current(), target)) {
				m.knock(addr.Addr())
			}
		})
	}
	wg.Wait()
	if err = errors.Join(append(errs, err)...); err != nil {
		m.Log.Debug("dial failed", "target", target, "error", err)
	}
	return err
}

// dial links to whichever server is at addr, unless there is as good a link to it, and returns its name.
func (m *Mesh) dial(ctx, wanted context.Context, addr netip.AddrPort, limit time.Duration) (server string, err error) {
	conn, err := m.endpoint.DialWithin(wanted, addr, link.Control, limit)
	if away, ok := errors.AsType[link.TurnedAway](err); ok {
		m.heed(away)
	}
	if err != nil {
		return "", err
	}
	m.Conditions.Clear(health.VersionSkew, conn.Peer.Name)
	m.Conditions.Clear(health.RolledBack, conn.Peer.Name)
	l, err := link.New(ctx, conn, true)
	if err != nil {
		return "", err
	}
	if old, has := newest(m.Servers(), l.ID); has && !m.improves(l, old.Link) {
		l.Close()
		return l.Peer.Name, nil
	}
	go m.serve(l)
	_, stream, err := Gossip.Stream(l.Life(), l, wire.None{})
	if err != nil {
		l.Close()
		return "", err
	}
	go m.gossip(l, stream)
	return l.Peer.Name, nil
}

// SeekOriginal asks at this disk's former addresses whether it is running there too, and again whenever the
// network changes, until ctx ends. No other server may be there to notice a clone of the only one.
func (m *Mesh) SeekOriginal(ctx context.Context, former addrbook.NodeInfo) {
	observe.Loop{Inputs: []observe.Source{m.Network}, Step: func(context.Context) error {
		for _, addr := range former.Addresses {
			go m.seekTwin(ctx, netip.AddrPortFrom(addr, former.Port))
		}
		return nil
	}}.Run(ctx)
}

// seekTwin dials where a copy of this server may be. The handshake then ends the one with less history.
func (m *Mesh) seekTwin(ctx context.Context, at netip.AddrPort) {
	if _, own := m.Network.Get().Find(at.Addr()); !own {
		_, _ = m.dial(ctx, ctx, at, wire.ConnectTimeout)
	}
}

const (
	hintLife = 30 * time.Second
	maxHints = 128
)

// hints are places that someone has lately suggested.
type hints struct {
	observe.Signal
	mu    sync.Mutex
	given map[string]time.Time
}

func (h *hints) add(target string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.given == nil {
		h.given = map[string]time.Time{}
	}
	if _, known := h.given[target]; known || len(h.given) < maxHints {
		h.given[target] = time.Now()
	}
	h.Notify()
}

func (h *hints) drop(target string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.given, target)
	h.Notify()
}

func (h *hints) current() []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	maps.DeleteFunc(h.given, func(_ string, at time.Time) bool { return time.Since(at) > hintLife })
	return slices.Sorted(maps.Keys(h.given))
}

// Suggest has the mesh try host:port for a while.
func (m *Mesh) Suggest(target string) {
	if !slices.ContainsFunc(m.Servers(), func(l Linked) bool { return l.Remote.String() == target }) {
		m.hints.add(target)
	}
}

// Rumour has the mesh try where a server's node info says that it is, unless it is linked.
func (m *Mesh) Rumour(server addrbook.Entry) {
	if _, linked := newest(m.Servers(), server.ID()); !linked && !m.Book.Bars(server.Claim) {
		for _, target := range server.Direct() {
			m.Suggest(target)
		}
	}
}
