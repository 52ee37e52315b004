package podnet

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/fault"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/netmon"
	"rove/internal/mesh/addrbook"
)

// vxlan wraps pods' packets in UDP, unencrypted. It carries both families to a node's one address.
type vxlan struct{}

// vxlanOverhead is by the family of the nodes' addresses.
var vxlanOverhead = [...]int{wellknown.IPv4: 50, wellknown.IPv6: 70}

func (vxlan) traits(s cluster.Settings) Traits {
	t := Traits{
		Label: fmt.Sprint(wellknown.VXLANPort, "/udp (VXLAN)"), Device: wellknown.VXLAN, Port: wellknown.VXLANPort, Module: "vxlan",
		Failure: "VXLAN does not pass between the nodes",
		Remedy:  fmt.Sprintf("open UDP %d between them, and let their firewalls forward %s; rove doctor tries each port", wellknown.VXLANPort, cluster.Commas(s.PodRanges)),
	}
	if s.VPN != cluster.NoVPN {
		t.Failure = "the VPN does not carry their traffic"
		t.Remedy = fmt.Sprintf("check tailscale status on both, and that the tailnet's policy and the hosts' firewalls allow UDP %d between them", wellknown.VXLANPort)
	}
	return t
}

func (vxlan) mtu(s cluster.Settings, interfaceMTU int) int {
	return interfaceMTU - vxlanOverhead[s.Primary()]
}

func (vxlan) admit(p *Plan, peer addrbook.Entry, _ []netip.Prefix) {
	if !p.hasAddress(peer) {
		return
	}
	primary := p.Settings.Primary()
	site, senders := siteOf(peer), peer.Addresses
	if p.Settings.ViaExternal == cluster.Yes {
		site.Address = cmp.Or(primary.Pick(peer.External), peer.Address)
	}
	if p.Settings.VPN == cluster.Tailscale {
		senders = []netip.Addr{peer.Address}
	}
	p.Others = append(p.Others, site)
	for _, addr := range senders {
		if i, found := slices.BinarySearchFunc(p.Senders, addr, netip.Addr.Compare); !found && primary.Has(addr) {
			p.Senders = slices.Insert(p.Senders, i, addr)
		}
	}
}

func (vxlan) filter(p Plan, c chains) {
	ip := p.Settings.Primary().Nft()
	port := fmt.Sprint("udp dport ", wellknown.VXLANPort)
	if len(p.Senders) > 0 {
		senders := setOf(p.Senders)
		c.input.Add("%s %s saddr %s accept", port, ip, senders)
		// Masqueraded, a pod would pass for its node.
		c.forward.Add("iifname %q %s daddr %s %s drop", wellknown.Bridge, ip, senders, port)
		// While the VPN is down, the default route would carry pod traffic in the clear.
		if p.Settings.VPN == cluster.Tailscale && p.Own.Address.IsValid() {
			c.output.Add("%[1]s %[2]s daddr %s %[2]s saddr != %[4]s drop", port, ip, senders, p.Own.Address)
		}
	}
	c.input.Add("%s drop", port)
}

// connect makes the first address of each other node's range stand for its device. Routes lead through that.
func (v vxlan) connect(p Plan) error {
	if err := dropVXLANUnlessFrom(p.source()); err != nil {
		return err
	}
	want := &netlink.Vxlan{LinkAttrs: p.attrs(wellknown.VXLAN, p.mtuOf(v)), VxlanId: 1, Port: wellknown.VXLANPort, SrcAddr: p.source().AsSlice()}
	var own []netip.Prefix
	if pods := wellknown.IPv4.PickRange(p.Own.Pods); pods.IsValid() {
		own = append(own, wellknown.Single(pods.Addr()))
	}
	device, err := ensureDevice(want, own)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return fault.Errorf("the kernel has no vxlan module: %w", err).Remedy("install the kernel's modules; in a container, load that one on the host")
	} else if err != nil {
		return err
	}
	neighbours := map[int][]netlink.Neigh{}
	for _, site := range p.Others {
		mac := site.MAC(wellknown.VXLAN)
		neighbours[unix.AF_BRIDGE] = append(neighbours[unix.AF_BRIDGE], netlink.Neigh{IP: site.Address.AsSlice(), HardwareAddr: mac, Flags: netlink.NTF_SELF})
		for _, pods := range site.Pods {
			family := familyOf(pods.Addr())
			neighbours[family] = append(neighbours[family], netlink.Neigh{IP: pods.Addr().AsSlice(), HardwareAddr: mac})
		}
	}
	for _, family := range []int{unix.AF_BRIDGE, unix.AF_INET, unix.AF_INET6} {
		err = errors.Join(err, ensureNeighbours(device, family, neighbours[family]))
	}
	return err
}

// routes leaves out the nodes that VXLAN does not reach. They stay its neighbours, so that it can be tried again.
func (v vxlan) routes(p Plan, d devices) (all []netlink.Route) {
	tunnelled := map[netip.Prefix]bool{}
	for _, site := range p.Tunnelled {
		tunnelled[site.Pods[0]] = true
	}
	for _, site := range p.Others {
		if tunnelled[site.Pods[0]] {
			continue
		}
		for _, pods := range site.Pods {
			all = append(all, netlink.Route{
				Dst: netmon.IPNet(pods), LinkIndex: d.vxlan, Gw: pods.Addr().AsSlice(), Flags: int(netlink.FLAG_ONLINK), MTU: p.mtuTo(pods, p.mtuOf(v)),
			})
		}
	}
	return all
}

// source is what VXLAN has to send from, if the kernel cannot be left to choose: in IPv6 it prefers a temporary
// address, which peers do not know. Even the unspecified address gives the device an IPv6 socket.
func (p Plan) source() netip.Addr {
	switch own := p.Own.Address; {
	case p.Settings.Primary() != wellknown.IPv6:
		return netip.Addr{}
	case own.Is6() && !wellknown.IsNodeLocal(own):
		return own
	}
	return netip.IPv6Unspecified()
}

// dropVXLANUnlessFrom deletes the device if it has another source. Were that only changed, cached routes would keep the old one.
func dropVXLANUnlessFrom(source netip.Addr) error {
	link, _ := netlink.LinkByName(wellknown.VXLAN)
	device, exists := link.(*netlink.Vxlan)
	if !exists || !source.IsValid() || cmp.Or(netmon.Addr(device.SrcAddr), netip.IPv6Unspecified()) == source {
		return nil
	}
	return netlink.LinkDel(device)
}
