package podnet

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/wellknown"
	"rove/internal/host/netmon"
)

// AddNodeLocal gives the host the node-local addresses, in such a way that they are not taken as a source.
func AddNodeLocal(families []wellknown.Family) error {
	lo, err := netlink.LinkByName("lo")
	if err != nil {
		return err
	}
	for _, family := range families {
		addr := netlink.Addr{IPNet: netmon.IPNet(wellknown.Single(family.NodeLocal())), Scope: unix.RT_SCOPE_HOST}
		if family == wellknown.IPv6 {
			addr.ValidLft, addr.PreferedLft = math.MaxUint32, 0
		}
		err = errors.Join(err, ensureAddr(lo, addr))
	}
	return err
}

func removeDevices() (err error) {
	for _, name := range []string{wellknown.WireGuard, wellknown.VXLAN, wellknown.Bridge} {
		err = errors.Join(err, removeDevice(name))
	}
	lo := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: 1, Name: "lo"}}
	held, listErr := netlink.AddrList(lo, netlink.FAMILY_ALL)
	for _, a := range held {
		if wellknown.IsNodeLocal(netmon.Addr(a.IP)) {
			err = errors.Join(err, netlink.AddrDel(lo, &a))
		}
	}
	return errors.Join(err, listErr)
}

func removeDevice(name string) error {
	if device, absent := netlink.LinkByName(name); absent == nil {
		return netlink.LinkDel(device)
	}
	return nil
}

func (p Plan) applyBridge() error {
	var gateways []netip.Prefix
	for _, pods := range p.Own.Pods {
		gateways = append(gateways, Gateway(pods))
	}
	_, err := ensureDevice(&netlink.Bridge{LinkAttrs: p.attrs(wellknown.Bridge, p.MTU)}, gateways)
	return err
}

func (p Plan) attrs(name string, mtu int) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = name
	attrs.MTU = mtu
	attrs.HardwareAddr = p.Own.MAC(name)
	return attrs
}

// ensureDevice makes a device be as wanted, up, and with these addresses. Like the functions below it
// changes only what differs, since each change wakes whoever watches the network.
func ensureDevice(want netlink.Link, addrs []netip.Prefix) (netlink.Link, error) {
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
	held, err := netlink.AddrList(device, netlink.FAMILY_ALL)
	errs := []error{err}
	for _, a := range held {
		if !slices.Contains(addrs, netmon.Prefix(a.IPNet)) && !a.IP.IsLinkLocalUnicast() {
			errs = append(errs, netlink.AddrDel(device, &a))
		}
	}
	have := device.Attrs()
	if mtu := want.Attrs().MTU; have.MTU != mtu {
		errs = append(errs, netlink.LinkSetMTU(device, mtu))
	}
	if mac := want.Attrs().HardwareAddr; mac != nil && !slices.Equal(have.HardwareAddr, mac) {
		errs = append(errs, netlink.LinkSetHardwareAddr(device, mac))
	}
	if have.RawFlags&unix.IFF_UP == 0 {
		errs = append(errs, netlink.LinkSetUp(device))
	}
	for _, addr := range addrs {
		errs = append(errs, ensureAddr(device, netlink.Addr{IPNet: netmon.IPNet(addr)}))
	}
	// No pod may pose as the host's router.
	if advertisements := "ipv6/conf/" + name + "/accept_ra"; readSysctl(advertisements) != "" {
		errs = append(errs, sysctl(advertisements, "0"))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("set up the device %s: %w", name, err)
	}
	return device, nil
}

func ensureAddr(device netlink.Link, addr netlink.Addr) error {
	if addr.IP.To4() == nil {
		addr.Flags = unix.IFA_F_NODAD
	}
	if err := netlink.AddrAdd(device, &addr); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

func ensureNeighbours(device netlink.Link, family int, want []netlink.Neigh) error {
	have, err := netlink.NeighList(device.Attrs().Index, family)
	if err != nil {
		return err
	}
	for i := range want {
		want[i].LinkIndex = device.Attrs().Index
		want[i].Family = family
		want[i].State = netlink.NUD_PERMANENT
	}
	have = slices.DeleteFunc(have, func(n netlink.Neigh) bool { return n.State&netlink.NUD_PERMANENT == 0 || n.Family != family })
	return converge(have, want, func(n netlink.Neigh) string { return fmt.Sprint(n.IP, n.HardwareAddr) }, netlink.NeighDel, netlink.NeighSet)
}

// converge removes what is not wanted, and adds what is missing.
func converge[T any](have, want []T, key func(T) string, remove, add func(*T) error) error {
	removeErr := changeEach(have, want, key, remove)
	return errors.Join(removeErr, changeEach(want, have, key, add))
}

// changeEach calls change on each of the items whose key is not in except.
func changeEach[T any](items, except []T, key func(T) string, change func(*T) error) (err error) {
	skip := map[string]bool{}
	for _, item := range except {
		skip[key(item)] = true
	}
	for _, item := range items {
		if !skip[key(item)] {
			err = errors.Join(err, change(&item))
		}
	}
	return err
}
