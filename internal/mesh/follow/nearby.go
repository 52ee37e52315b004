package follow

import (
	"context"
	"net"
	"net/netip"
	"sync"

	"rove/internal/base/wellknown"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/beacon"
	"rove/internal/mesh/mdns"
)

// Nearby is a Proxy's for this machine's LANs. It asks both by mDNS and by rove's own probe, since a cluster or a network
// may have either switched off.
func Nearby(ctx context.Context, found func(target string)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		// This fails while the machine has no network.
		_ = mdns.Browse(ctx, nil, func(s mdns.Sighting) {
			if s.Port != 0 {
				found(netip.AddrPortFrom(s.Addr, s.Port).String())
			}
		})
	})
	socket, err := net.ListenUDP("udp", nil)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { socket.Close() })
	for _, lan := range lans() {
		_, _ = socket.WriteToUDPAddrPort(beacon.Probe(), netip.AddrPortFrom(lan.Everyone(), wellknown.BeaconPort))
	}
	for packet := make([]byte, beacon.MaxSize); ctx.Err() == nil; {
		n, from, _ := socket.ReadFromUDPAddrPort(packet)
		if port, _ := beacon.ClaimedPort(packet[:n]); port != 0 {
			found(netip.AddrPortFrom(from.Addr().Unmap(), port).String())
		}
	}
}

// lans reads them in a way that works on every system.
func lans() []nodeip.LAN {
	var host nodeip.Snapshot
	ifaces, _ := net.Interfaces()
	for _, iface := range ifaces {
		described := nodeip.Interface{Name: iface.Name, Up: iface.Flags&net.FlagUp != 0}
		addrs, _ := iface.Addrs()
		for _, addr := range addrs {
			if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
				described.Addrs = append(described.Addrs, nodeip.Addr{Prefix: prefix})
			}
		}
		host.Interfaces = append(host.Interfaces, described)
	}
	return host.LANs(nil)
}
