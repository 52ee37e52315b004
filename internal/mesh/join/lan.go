package join

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/beacon"
	"rove/internal/mesh/wire"
)

const (
	// lookFor is how long a server looks for a cluster before it creates one, or votes for the first server. It is
	// longer than the pause between two beacons.
	lookFor = 3500 * time.Millisecond
	// networkPatience is how long a host may take to get an address. One that has none by then is taken to be offline.
	networkPatience = 30 * time.Second
	// A candidate is forgotten once it has been quiet for candidateLife.
	candidateLife = 30 * time.Second
	maxCandidates = 256
)

// LAN finds servers for a node that knows no address: those that answer a probe, and those that send anything else
// to the beacon port, as the peers of a lost server do even from other subnets. They are only candidates to ask.
type LAN struct {
	// Socket should be on the beacon port. Run closes it.
	Socket  wire.PacketConn
	Network func() (nodeip.Snapshot, error)
	// Port is tried at a sender that names none.
	Port uint16

	mu    sync.Mutex
	heard map[netip.AddrPort]time.Time
	// The host has been on these networks since settled.
	networks       []netip.Prefix
	began, settled time.Time
}

// Run probes and listens until ctx ends.
func (l *LAN) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { l.listen(ctx) })
	for began := time.Now(); ctx.Err() == nil; observe.Sleep(ctx, pause(time.Since(began))) {
		l.probe()
	}
	_ = l.Socket.Close()
	wg.Wait()
}

func (l *LAN) probe() {
	host, err := l.Network()
	if err == nil {
		for _, addr := range slices.Concat(host.Everyone(wellknown.IPv4), host.Everyone(wellknown.IPv6)) {
			_ = l.Socket.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
			_, _ = l.Socket.WriteToUDPAddrPort(beacon.Probe(), netip.AddrPortFrom(addr, wellknown.BeaconPort))
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.began.IsZero() {
		l.began = time.Now()
	}
	if err == nil && !slices.Equal(host.Networks(), l.networks) {
		l.networks = host.Networks()
		l.settled = time.Now()
	}
}

func (l *LAN) listen(ctx context.Context) {
	for packet := make([]byte, beacon.MaxSize+1); ctx.Err() == nil; {
		n, from, err := l.Socket.ReadFromUDPAddrPort(packet)
		if err != nil || beacon.IsProbe(packet[:n]) {
			continue
		}
		port, says := beacon.ClaimedPort(packet[:n])
		if !says {
			port = l.Port
		}
		if port != 0 {
			l.hear(netip.AddrPortFrom(from.Addr().Unmap(), port))
		}
	}
}

func (l *LAN) hear(server netip.AddrPort) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.heard == nil {
		l.heard = map[netip.AddrPort]time.Time{}
	}
	if _, known := l.heard[server]; known || len(l.heard) < maxCandidates {
		l.heard[server] = time.Now()
	}
}

// Candidates returns each host:port at which a server may be.
func (l *LAN) Candidates() (targets []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.heard, func(_ netip.AddrPort, at time.Time) bool { return time.Since(at) > candidateLife })
	for server := range l.heard {
		targets = append(targets, server.String())
	}
	return targets
}

// Searched reports whether every server nearby has had time to be heard.
func (l *LAN) Searched() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.networks) > 0 && time.Since(l.settled) > lookFor || !l.began.IsZero() && time.Since(l.began) > networkPatience
}

// pause is the time between two tries of a search that has gone on for so long.
func pause(searching time.Duration) time.Duration {
	return min(250*time.Millisecond+searching/60, 2*time.Second)
}
