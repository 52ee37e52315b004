// Package netmon reads the host's network from the kernel.
package netmon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/host/nodeip"
)

// Read returns the host's interfaces, addresses and default routes. It fails if they change meanwhile.
func Read() (nodeip.Snapshot, error) {
	var s nodeip.Snapshot
	links, err := netlink.LinkList()
	if err != nil {
		return s, fmt.Errorf("list network interfaces: %w", err)
	}
	addrs, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return s, fmt.Errorf("list addresses: %w", err)
	}
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return s, fmt.Errorf("list routes: %w", err)
	}
	return snapshotOf(links, addrs, routes), nil
}

func snapshotOf(links []netlink.Link, addrs []netlink.Addr, routes []netlink.Route) (s nodeip.Snapshot) {
	names := map[int]string{}
	for _, link := range links {
		attrs := link.Attrs()
		names[attrs.Index] = attrs.Name
		const up = unix.IFF_UP | unix.IFF_LOWER_UP
		iface := nodeip.Interface{Name: attrs.Name, Up: attrs.RawFlags&up == up, MTU: attrs.MTU}
		for _, a := range addrs {
			if a.LinkIndex == attrs.Index && a.Scope != unix.RT_SCOPE_HOST && (a.IP.To4() != nil || a.Scope != unix.RT_SCOPE_LINK) {
				iface.Addrs = append(iface.Addrs, describe(a))
			}
		}
		// Leaving out the interfaces with no address keeps every pod's veth from counting as a change.
		if len(iface.Addrs) > 0 {
			s.Interfaces = append(s.Interfaces, iface)
		}
	}

	slices.SortStableFunc(routes, func(a, b netlink.Route) int { return cmp.Compare(a.Priority, b.Priority) })
	for _, r := range routes {
		if r.Dst != nil && Prefix(r.Dst).Bits() != 0 || r.Family != unix.AF_INET && r.Family != unix.AF_INET6 {
			continue
		}
		if len(r.MultiPath) > 0 {
			r.LinkIndex = r.MultiPath[0].LinkIndex
			r.Gw = r.MultiPath[0].Gw
		}
		route := nodeip.Route{Interface: names[r.LinkIndex], Gateway: Addr(r.Gw), Source: Addr(r.Src)}
		if r.Family == unix.AF_INET6 {
			route.Family = wellknown.IPv6
		}
		s.Defaults = append(s.Defaults, route)
	}
	return s
}

func describe(a netlink.Addr) nodeip.Addr {
	secondary, passing := unix.IFA_F_SECONDARY, unix.IFA_F_TENTATIVE
	if a.IP.To4() == nil {
		secondary, passing = unix.IFA_F_DEPRECATED, unix.IFA_F_TENTATIVE|unix.IFA_F_TEMPORARY
	}
	return nodeip.Addr{Prefix: Prefix(a.IPNet), Secondary: a.Flags&secondary != 0, Passing: a.Flags&passing != 0, Floats: Floats(a)}
}

// Floats reports whether an address is as package floatingip adds them.
func Floats(a netlink.Addr) bool {
	const marks = unix.IFA_F_DEPRECATED | unix.IFA_F_NOPREFIXROUTE
	return a.Flags&marks == marks && Prefix(a.IPNet).IsSingleIP()
}

// Watch notifies changed whenever an interface, address, route or routing rule may have changed, until ctx ends.
func Watch(ctx context.Context, changed *observe.Signal) error {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_ROUTE)
	if err != nil {
		return fmt.Errorf("watch the network: %w", err)
	}
	events := os.NewFile(uintptr(fd), "netlink")
	context.AfterFunc(ctx, func() { events.Close() })
	groups := uint32(unix.RTMGRP_LINK | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_IFADDR | unix.RTMGRP_IPV6_ROUTE)
	groups |= unix.RTMGRP_IPV4_RULE | 1<<(unix.RTNLGRP_IPV6_RULE-1)
	if err := unix.Bind(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK, Groups: groups}); err != nil {
		return fmt.Errorf("watch the network: %w", err)
	}
	go func() {
		// Events are not parsed, so an overflow of the socket is one more wake-up and loses nothing.
		for buffer := make([]byte, 64); ctx.Err() == nil; changed.Notify() {
			_, _ = events.Read(buffer)
		}
	}()
	return nil
}

// Addr converts from the form that netlink uses.
func Addr(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr.Unmap()
}

// Prefix converts from the form that netlink uses.
func Prefix(n *net.IPNet) netip.Prefix {
	bits, _ := n.Mask.Size()
	return netip.PrefixFrom(Addr(n.IP), bits)
}

// IPNet converts to the form that netlink uses.
func IPNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}

// Await is Read, tried again while the network is changing under it.
func Await(ctx context.Context) (s nodeip.Snapshot, err error) {
	for s, err = Read(); errors.Is(err, netlink.ErrDumpInterrupted) && ctx.Err() == nil; {
		s, err = Read()
	}
	return s, err
}
