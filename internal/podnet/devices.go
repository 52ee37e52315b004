package podnet

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/hostnet"
	"rove/internal/network"
)

// AddNodeLocal gives the host the node-local address, with a scope that keeps it from being taken as a source.
func AddNodeLocal() error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	return ensureAddr(lo, netip.PrefixFrom(network.NodeLocal, 32), unix.RT_SCOPE_HOST)
}

func (p Plan) applyBridge() error {
	bridge, err := p.ensureDevice(&netlink.Bridge{LinkAttrs: p.attrs(network.Bridge)}, p.Own.Gateway())
	if err != nil {
		return err
	}
	// The kernel wants a route before kube-proxy's rules see a packet, and the host may have no default one.
	return ensureRoutes(bridge, []netlink.Route{{Dst: hostnet.IPNet(p.Settings.ServiceRange()), Scope: netlink.SCOPE_LINK}})
}

func (p Plan) applyVXLAN() error {
	device, err := p.ensureDevice(
		&netlink.Vxlan{LinkAttrs: p.attrs(network.VXLAN), VxlanId: 1, Port: network.VXLANPort},
		netip.PrefixFrom(p.Own.Tunnel(), 32))
	if err != nil {
		return err
	}
	var routes []netlink.Route
	var neighbours, destinations []netlink.Neigh
	for _, site := range p.Others {
		mac := site.MAC(network.VXLAN)
		routes = append(routes, netlink.Route{Dst: hostnet.IPNet(site.Pods), Gw: site.Tunnel().AsSlice(), Flags: int(netlink.FLAG_ONLINK)})
		neighbours = append(neighbours, netlink.Neigh{IP: site.Tunnel().AsSlice(), HardwareAddr: mac})
		destinations = append(destinations, netlink.Neigh{IP: site.Address.AsSlice(), HardwareAddr: mac, Flags: netlink.NTF_SELF})
	}
	return errors.Join(
		ensureNeighbours(device, unix.AF_BRIDGE, destinations),
		ensureNeighbours(device, unix.AF_INET, neighbours),
		ensureRoutes(device, routes),
	)
}

func (p Plan) attrs(name string) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.HardwareAddr = name, p.MTU, p.Own.MAC(name)
	return attrs
}

// ensureDevice makes a device be as wanted, up, and with this one address. Like the functions below it
// changes only what differs, since each change wakes whoever watches the network.
func (p Plan) ensureDevice(want netlink.Link, addr netip.Prefix) (netlink.Link, error) {
	name := want.Attrs().Name
	device, err := netlink.LinkByName(name)
	if _, absent := errors.AsType[netlink.LinkNotFoundError](err); absent {
		if err = netlink.LinkAdd(want); err == nil {
			device, err = netlink.LinkByName(name)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("make the device %s: %w", name, err)
	}
	held, err := netlink.AddrList(device, netlink.FAMILY_V4)
	errs := []error{err}
	for _, a := range held {
		if hostnet.Prefix(a.IPNet) != addr {
			errs = append(errs, netlink.AddrDel(device, &a))
		}
	}
	have := device.Attrs()
	if have.MTU != p.MTU {
		errs = append(errs, netlink.LinkSetMTU(device, p.MTU))
	}
	if mac := want.Attrs().HardwareAddr; !slices.Equal(have.HardwareAddr, mac) {
		errs = append(errs, netlink.LinkSetHardwareAddr(device, mac))
	}
	if have.RawFlags&unix.IFF_UP == 0 {
		errs = append(errs, netlink.LinkSetUp(device))
	}
	if err := errors.Join(append(errs, ensureAddr(device, addr, unix.RT_SCOPE_UNIVERSE))...); err != nil {
		return nil, fmt.Errorf("set up the device %s: %w", name, err)
	}
	return device, nil
}

func ensureAddr(device netlink.Link, addr netip.Prefix, scope int) error {
	if err := netlink.AddrAdd(device, &netlink.Addr{IPNet: hostnet.IPNet(addr), Scope: scope}); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

func ensureRoutes(device netlink.Link, want []netlink.Route) error {
	have, err := netlink.RouteList(device, netlink.FAMILY_V4)
	if err != nil {
		return err
	}
	for i := range want {
		want[i].LinkIndex = device.Attrs().Index
	}
	have = slices.DeleteFunc(have, func(r netlink.Route) bool { return r.Protocol == unix.RTPROT_KERNEL })
	return converge(have, want, func(r netlink.Route) string { return fmt.Sprint(r.Dst, r.Gw) }, netlink.RouteDel, netlink.RouteReplace)
}

func ensureNeighbours(device netlink.Link, family int, want []netlink.Neigh) error {
	have, err := netlink.NeighList(device.Attrs().Index, family)
	if err != nil {
		return err
	}
	for i := range want {
		want[i].LinkIndex, want[i].Family, want[i].State = device.Attrs().Index, family, netlink.NUD_PERMANENT
	}
	have = slices.DeleteFunc(have, func(n netlink.Neigh) bool { return n.State&netlink.NUD_PERMANENT == 0 })
	return converge(have, want, func(n netlink.Neigh) string { return fmt.Sprint(n.IP, n.HardwareAddr) }, netlink.NeighDel, netlink.NeighSet)
}

// converge removes what is not wanted, and adds what is missing.
func converge[T any](have, want []T, key func(T) string, remove, add func(*T) error) error {
	var errs []error
	apply := func(items, unless []T, change func(*T) error) {
		skip := map[string]bool{}
		for _, item := range unless {
			skip[key(item)] = true
		}
		for _, item := range items {
			if !skip[key(item)] {
				errs = append(errs, change(&item))
			}
		}
	}
	apply(have, want, remove)
	apply(want, have, add)
	return errors.Join(errs...)
}
