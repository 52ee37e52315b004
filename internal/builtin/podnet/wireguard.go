package podnet

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/fault"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/netmon"
	"rove/internal/mesh/addrbook"
)

const (
	// tunnelMark is on pods' packets to other nodes' own addresses, and sends them to tunnelTable. A route in the main
	// table would take WireGuard's own packets too. kube-proxy and Tailscale use other bits.
	tunnelMark  = 0x1000
	tunnelTable = 6444
)

// wireGuard leads pods' packets into a device. Its keys and paths are the job of the WireGuard process.
type wireGuard struct{}

// CanTunnel reports whether this kernel can make either kind of device.
func CanTunnel() bool {
	if tun, err := os.OpenFile("/dev/net/tun", os.O_RDWR, 0); err == nil {
		return tun.Close() == nil
	}
	_, err := netlink.GenlFamilyGet("wireguard")
	return err == nil
}

func (wireGuard) traits(s cluster.Settings) Traits {
	return Traits{
		Label: "WireGuard", Device: wellknown.WireGuard,
		Failure: "WireGuard does not carry their traffic",
		Remedy:  "rove status on both shows the path, or why there is none; let their firewalls forward " + cluster.Commas(s.PodRanges),
	}
}

func (wireGuard) mtu(cluster.Settings, int) int { return wellknown.WireGuardMTU }

// admit takes even a peer with no key or address, whose traffic would otherwise take the default route in the clear.
func (wireGuard) admit(p *Plan, peer addrbook.Entry, _ []netip.Prefix) {
	p.Tunnelled = append(p.Tunnelled, siteOf(peer))
}

func (wireGuard) filter(p Plan, c chains) {
	const bridge, device = wellknown.Bridge, wellknown.WireGuard
	// With no other backend, a connection keeps its mark, and so never goes on in the clear to an address that a node has left.
	alone := len(p.Backends) == 1
	if alone {
		c.prerouting.Add("iifname %q ct direction original ct mark & %#[2]x != 0 meta mark set meta mark | %#[2]x", bridge, tunnelMark)
	}
	c.forward.Add("iifname %q meta mark & %#x != 0 oifname != %q drop", bridge, tunnelMark, device)
	// Pods may have a larger MTU, and this saves their TCP from learning that by a loss.
	c.forward.Add("oifname %q tcp flags & (syn|rst) == syn tcp option maxseg size set rt mtu", device)
	for i, family := range p.Settings.Families() {
		ip := family.Nft()
		if hosts := slices.DeleteFunc(slices.Clone(p.Hosts), func(a netip.Addr) bool { return !family.Has(a) }); len(hosts) > 0 {
			c.prerouting.Add("iifname %q ct direction original %s daddr %s ct mark set ct mark | %#[4]x meta mark set meta mark | %#[4]x",
				bridge, ip, setOf(hosts), tunnelMark)
		}
		if alone {
			// Not even for a node that this one has yet to hear of, or while the device is missing.
			c.forward.Add("iifname %[1]q %s daddr %s oifname != { %[1]q, %[4]q } drop", bridge, ip, p.Settings.PodRanges[i], device)
		}
		// A peer takes only this node's pods for senders.
		c.postrouting.Add("oifname %q %s saddr != %s masquerade fully-random", device, ip, p.Own.Pods[i])
	}
	c.postrouting.Add("oifname %q return", device)
}

// connect makes the kernel's device if it can. Otherwise it makes a TUN device that outlasts wireguard-go, and so do its routes.
func (wireGuard) connect(p Plan) error {
	var own []netip.Prefix
	for _, pods := range p.Own.Pods {
		// In IPv6 a range's first address means any router.
		addr := pods.Addr()
		if addr.Is6() {
			addr = Gateway(pods).Addr()
		}
		own = append(own, wellknown.Single(addr))
	}
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU = wellknown.WireGuard, wellknown.WireGuardMTU
	_, err := ensureDevice(&netlink.Wireguard{LinkAttrs: attrs}, own)
	if errors.Is(err, unix.EOPNOTSUPP) {
		tun := &netlink.Tuntap{LinkAttrs: attrs, Mode: netlink.TUNTAP_MODE_TUN, Flags: netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR}
		if _, err = ensureDevice(tun, own); err != nil {
			return fault.Errorf("the kernel has no wireguard module, and no TUN device in its stead: %w", err).Remedy("install the kernel's modules; in a container, load one on the host")
		}
	}
	if err != nil {
		return err
	}
	// Replies from nodes' addresses arrive here, though the main table leads to those by the LAN.
	return sysctl(fmt.Sprintf("ipv4/conf/%s/rp_filter", wellknown.WireGuard), "2")
}

func (wireGuard) routes(p Plan, d devices) (all []netlink.Route) {
	for _, site := range p.Tunnelled {
		for _, pods := range site.Pods {
			all = append(all, netlink.Route{Dst: netmon.IPNet(pods), LinkIndex: d.wireGuard, Scope: netlink.SCOPE_LINK, MTU: p.mtuTo(pods, wellknown.WireGuardMTU)})
		}
	}
	for _, family := range p.Settings.Families() {
		all = append(all, netlink.Route{Dst: netmon.IPNet(family.Everything()), LinkIndex: d.wireGuard, Scope: netlink.SCOPE_LINK, Table: tunnelTable})
	}
	return all
}
