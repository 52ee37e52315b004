package podnet

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/wellknown"
	"rove/internal/host/netmon"
)

const (
	// routeProtocol marks the routes that rove makes on interfaces that are not its own.
	routeProtocol = 'r'
	// routeMetric is worse than any that a network manager gives a LAN.
	routeMetric = 100000
	// yieldTable has the routes of a plan that yields. It is consulted after the host's own networks: see ipRules.
	yieldTable = 6443
)

// devices holds the indexes of rove's devices, or zero for one that is absent.
type devices struct{ bridge, vxlan, wireGuard int }

func findDevices() (devices, error) {
	bridge, bridgeErr := indexOf(wellknown.Bridge)
	vxlan, vxlanErr := indexOf(wellknown.VXLAN)
	wireGuard, wireGuardErr := indexOf(wellknown.WireGuard)
	return devices{bridge, vxlan, wireGuard}, errors.Join(bridgeErr, vxlanErr, wireGuardErr)
}

func indexOf(name string) (int, error) {
	device, err := netlink.LinkByName(name)
	if _, absent := errors.AsType[netlink.LinkNotFoundError](err); absent {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	return device.Attrs().Index, nil
}

// own reports whether a route is part of the pod network.
func (d devices) own(r netlink.Route) bool {
	return r.Protocol == routeProtocol || r.LinkIndex != 0 && slices.Contains([]int{d.bridge, d.vxlan, d.wireGuard}, r.LinkIndex)
}

// routes returns all that the plan needs, in an order in which the kernel takes them.
func (p Plan) routes(d devices) (all []netlink.Route) {
	main, local := unix.RT_TABLE_MAIN, unix.RT_TABLE_LOCAL
	if p.Yields {
		main, local = yieldTable, yieldTable
	}
	add := func(to netip.Prefix, r netlink.Route) {
		r.Dst, r.Table, r.Type, r.Priority = netmon.IPNet(to), cmp.Or(r.Table, main), unix.RTN_UNICAST, routeMetric
		all = append(all, r)
	}
	for i, pods := range p.Own.Pods {
		// The routes that the kernel makes for the bridge's address would come before any LAN's, so these replace them.
		connected := netlink.Route{LinkIndex: d.bridge, Scope: netlink.SCOPE_LINK, Protocol: unix.RTPROT_KERNEL}
		if gateway := Gateway(pods).Addr(); gateway.Is4() {
			connected.Src = gateway.AsSlice()
			own, broadcast := connected, connected
			own.Dst, own.Table, own.Type, own.Scope = netmon.IPNet(wellknown.Single(gateway)), local, unix.RTN_LOCAL, netlink.SCOPE_HOST
			last := wellknown.Nth(pods, 1<<(32-pods.Bits())-1)
			broadcast.Dst, broadcast.Table, broadcast.Type = netmon.IPNet(wellknown.Single(last)), local, unix.RTN_BROADCAST
			all = append(all, own, broadcast)
		}
		add(pods, connected)
		// The kernel wants a route before kube-proxy's rules see a packet, and the host may have no default one.
		add(p.Settings.ServiceRanges[i], netlink.Route{LinkIndex: d.bridge, Scope: netlink.SCOPE_LINK})
	}
	for _, name := range p.Backends {
		for _, r := range backends[name].routes(p, d) {
			add(destination(r), r)
		}
	}
	return all
}

// replaces reports whether a route of the host's has to be one of want, or else go.
func (d devices) replaces(r netlink.Route, want []netlink.Route) bool {
	sameDst := func(w netlink.Route) bool { return destination(w) == destination(r) }
	switch to := destination(r).Addr(); {
	case r.Table == yieldTable, r.Table == tunnelTable:
		return d.own(r)
	case r.Table == unix.RT_TABLE_LOCAL:
		return to.Is4() && r.LinkIndex == d.bridge && slices.ContainsFunc(want, sameDst)
	case r.Table != unix.RT_TABLE_MAIN, to.IsLinkLocalUnicast(), r.LinkIndex == d.wireGuard && r.Protocol == unix.RTPROT_KERNEL:
		return false
	case d.own(r):
		return true
	}
	// flannel's host-gw leaves routes to the very ranges that other nodes now have.
	return r.Gw != nil && r.Protocol == unix.RTPROT_BOOT && slices.ContainsFunc(want, func(w netlink.Route) bool { return w.Gw != nil && sameDst(w) })
}

func (p Plan) applyRoutes() error {
	d, err := findDevices()
	if err != nil {
		return err
	}
	have, err := netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{Table: unix.RT_TABLE_UNSPEC}, netlink.RT_FILTER_TABLE)
	if err != nil {
		return err
	}
	want := p.routes(d)
	have = slices.DeleteFunc(have, func(r netlink.Route) bool { return !d.replaces(r, want) })
	key := func(r netlink.Route) string { return fmt.Sprint(r.Table, r.Dst, r.Gw, r.Priority) }
	// Adding comes first, so no packet is lost.
	addErr := changeEach(want, have, func(r netlink.Route) string { return fmt.Sprint(key(r), " ", r.MTU) }, netlink.RouteReplace)
	if err := errors.Join(addErr, changeEach(have, want, key, deleteRoute)); err != nil {
		return fmt.Errorf("change routes: %w", err)
	}
	return nil
}

func deleteRoute(r *netlink.Route) error {
	if err := netlink.RouteDel(r); !errors.Is(err, unix.ESRCH) { // as after it was replaced
		return err
	}
	return nil
}

// destination is not valid for a route that is not one of IP.
func destination(r netlink.Route) netip.Prefix {
	if r.Dst == nil {
		return netip.Prefix{}
	}
	return netmon.Prefix(r.Dst)
}

// within reports whether all of inner is in outer.
func within(inner, outer netip.Prefix) bool {
	return outer.Contains(inner.Addr()) && inner.Bits() >= outer.Bits()
}
