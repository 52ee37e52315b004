package doctor

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"rove/internal/base/clock"
	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/podnet"
	"rove/internal/builtin/podprobe"
	"rove/internal/cluster"
	"rove/internal/cluster/token"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/beacon"
	"rove/internal/mesh/pathmtu"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
)

// tolerableSkew is what leases and tokens bear with ease.
const tolerableSkew = 2 * time.Second

// adapts begins the remedy for a black hole.
const adapts = "links and traffic between pods adapt, but other connections may hang; let ICMP through"

// trial is what was found out on the way to a peer.
type trial struct {
	report.Reach

	server bool
	// nat says which end is behind NAT that the other is not, if one is.
	nat string
	// podsBlocked means that nothing came back through the pod network.
	podsBlocked bool
	// backend is the pair's, and podMTU is zero if either has no part in the pod network.
	backend podnet.Traits
	podMTU  int
	// tunnelled means that NAT or a firewall between the two is expected, and need not be mended.
	tunnelled bool
}

// pathFinder tries the paths to peers.
type pathFinder struct {
	key      token.Key
	settings cluster.Settings
	own      addrbook.Entry
	// mtus are by the name of an interface.
	mtus map[string]int
}

func (r *examination) tryPaths(ctx context.Context, dir datadir.Dir, membership cluster.Membership) {
	f := pathFinder{key: membership.Trust.BeaconKey, settings: membership.Trust.Settings.WithDefaults(), mtus: map[string]int{}}
	interfaces, _ := net.Interfaces()
	for _, iface := range interfaces {
		f.mtus[iface.Name] = iface.MTU
	}
	own, _ := membership.MembershipCert.Open(membership.Trust.CA)
	stored, _ := fsutil.Load[addrbook.Stored](dir.Book())
	var peers []addrbook.Peer
	for _, signed := range stored.NodeInfos {
		switch entry, err := signed.Open(membership.Trust.CA); {
		case err != nil:
		case entry.ID() == own.ID():
			f.own = entry
		default:
			peers = append(peers, addrbook.Peer{Entry: entry, Notes: stored.Notes[entry.ID()]})
		}
	}
	r.paths = make([]trial, len(peers))
	var group errgroup.Group
	group.SetLimit(32)
	for i, peer := range peers {
		group.Go(func() error { r.paths[i] = f.try(ctx, peer); return nil })
	}
	_ = group.Wait()
	for _, path := range r.paths {
		r.Peers = append(r.Peers, path.Reach)
		r.judge(path)
	}
}

func (f pathFinder) try(ctx context.Context, peer addrbook.Peer) trial {
	path := trial{Reach: report.Reach{Name: peer.Name, Address: peer.Address, Ports: map[string]bool{}}, server: peer.IsServer(), nat: natBetween(f.own, peer.Entry)}
	path.backend = podnet.TraitsOf(podnet.Between(f.settings, f.own, peer.Entry), f.settings)
	path.tunnelled = addrbook.Tunnelled(f.settings, f.own, peer.Entry)
	// A bridge with no pod on it forgets its MTU.
	path.podMTU = f.mtus[cmp.Or(path.backend.Device, wellknown.Bridge)]
	answers := func(to netip.Addr) bool {
		skew, answered := f.echo(ctx, to)
		if answered {
			path.Skew = skew.Seconds()
		}
		return answered
	}
	if peer.IsServer() {
		path.Ports[fmt.Sprint(peer.Port, "/tcp")] = slices.ContainsFunc(append([]string{peer.Worked.String()}, peer.Direct()...), func(target string) bool {
			at, _ := netip.ParseAddrPort(target)
			return wire.Listens(ctx, at) == nil
		})
	}
	hosts := append(peer.Chosen(), peer.External...)
	reached := slices.IndexFunc(hosts, answers)
	path.Ports[fmt.Sprint(wellknown.BeaconPort, "/udp")] = reached >= 0
	if reached >= 0 {
		path.BlackHole = f.blackHole(ctx, hosts[reached])
	}
	if path.podMTU == 0 || peer.Node == nil {
		return path
	}
	gateway := podnet.Gateway(peer.PodRange()).Addr()
	path.Ports[path.backend.Label] = answers(gateway)
	if !path.Ports[path.backend.Label] {
		path.podsBlocked = true
		return path
	}
	path.MTU, _ = pathmtu.Measure(ctx, f.key, netip.AddrPortFrom(gateway, wellknown.BeaconPort), path.podMTU)
	return path
}

// blackHole returns the largest packet that reaches a host, if larger ones are lost and no ICMP tells the kernel so.
func (f pathFinder) blackHole(ctx context.Context, host netip.Addr) (mtu int) {
	to := netip.AddrPortFrom(host, wellknown.BeaconPort)
	assumed, err := pathmtu.Assumed(to)
	if err != nil {
		return 0
	}
	mtu, _ = pathmtu.Measure(ctx, f.key, to, assumed)
	if assumed, _ = pathmtu.Assumed(to); mtu >= assumed {
		return 0
	}
	return mtu
}

func natBetween(own, peer addrbook.Entry) string {
	switch {
	case own.Probe.NAT == peer.Probe.NAT:
		return ""
	case peer.Probe.NAT.IsValid():
		return podprobe.BehindNAT(peer)
	}
	return podprobe.BehindNAT(own)
}

// echo sends the smallest packet there is.
func (f pathFinder) echo(ctx context.Context, to netip.Addr) (skew time.Duration, answered bool) {
	conn, err := net.ListenUDP("udp", nil)
	if err != nil {
		return 0, false
	}
	defer conn.Close()
	filling := make([]byte, beacon.MinEcho)
	rand.Read(filling)
	question := beacon.Echo(f.key, filling)
	packet := make([]byte, beacon.MaxSize)
	for try := 0; try < 3 && ctx.Err() == nil; try++ {
		_, _ = conn.WriteToUDPAddrPort(question, netip.AddrPortFrom(to, wellknown.BeaconPort))
		_ = conn.SetReadDeadline(time.Now().Add(400 * time.Millisecond))
		n, _ := conn.Read(packet)
		if there, ok := beacon.Echoed(packet[:max(n, 0)], question, f.key); ok {
			return there.Sub(clock.Now()), true
		}
	}
	return 0, false
}

func (r *examination) judge(path trial) {
	podPort := path.backend.Label
	ports := slices.Sorted(maps.Keys(path.Ports))
	silent := !slices.Contains(slices.Collect(maps.Values(path.Ports)), true)
	// A server that answers on no port is off. Nothing can be told of a peer that NAT may hide.
	if silent && (path.nat == "" || path.server) {
		r.find(Unreachable, path.Name, "start rove there; if it has moved, run rove peer hint ADDRESS",
			"%s does not answer at %s on any of %s", path.Name, path.Address, strings.Join(ports, ", "))
		return
	}
	if path.nat != "" && (silent || path.podsBlocked) {
		r.find(NAT, path.Name, podprobe.NATRemedy, "pods' traffic does not pass between here and %s: %s", path.Name, path.nat)
		ports = slices.DeleteFunc(ports, func(port string) bool { return port == podPort || !path.server })
	}
	if path.tunnelled {
		if path.podsBlocked {
			r.find(PortBlocked, path.Name, path.backend.Remedy, "pods' traffic does not pass between here and %s: %s", path.Name, path.backend.Failure)
		}
		// Beacons do not cross NAT. Only a server's TCP port is needed.
		ports = slices.DeleteFunc(ports, func(port string) bool { return !strings.HasSuffix(port, "/tcp") })
	}
	for _, port := range ports {
		if !path.Ports[port] {
			use := "nodes need it to find each other"
			if port == podPort {
				use = "pods need it to reach each other"
			}
			r.find(PortBlocked, path.Name, "open "+port+" in both directions, on both hosts' firewalls and any between them",
				"%s is blocked between here and %s, and %s", port, path.Name, use)
		}
	}
	if path.MTU > 0 && path.MTU < path.podMTU {
		r.find(MTUBlackHole, path.Name, fmt.Sprintf(adapts+", or lower the MTU of this node's interface by %d", path.podMTU-path.MTU),
			"packets over %d bytes vanish on the way to pods on %s, and pods send up to %d", path.MTU, path.Name, path.podMTU)
	} else if path.BlackHole > 0 {
		r.find(MTUBlackHole, path.Name, fmt.Sprintf(adapts+", or lower the MTU of this node's interface to %d", path.BlackHole),
			"packets over %d bytes vanish on the way to %s, and no ICMP says so", path.BlackHole, path.Name)
	}
	if skew := time.Duration(path.Skew * float64(time.Second)); skew.Abs() > tolerableSkew {
		r.find(ClockSkew, path.Name, keepTime, "the clock of %s is %s %s this one", path.Name, skew.Abs().Round(time.Second), map[bool]string{true: "ahead of", false: "behind"}[skew > 0])
	}
}
