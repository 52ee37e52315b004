// Package nodeip decides which of a host's addresses is the node's. It looks at no network and no
// clock: it is handed both.
package nodeip

import (
	"net/netip"
	"regexp"
	"slices"

	"rove/internal/base/wellknown"
)

// Snapshot is a host's network at one moment.
type Snapshot struct {
	Interfaces []Interface
	// Defaults are the default routes, best first.
	Defaults []Route
}

// Interface is a network interface.
type Interface struct {
	Name string
	// Up means that it is switched on and has a carrier.
	Up    bool
	MTU   int
	Addrs []Addr
}

// Addr is an address on an interface.
type Addr struct {
	netip.Prefix
	// Secondary is an address added to a subnet in which the interface had one already, or one of an IPv6 prefix
	// that is being withdrawn.
	Secondary bool
	// Passing is tentative or temporary: not yet usable, or not for long.
	Passing bool
	// Floats is a floating address of rove's, which may be on another node the next moment.
	Floats bool
}

// Route is a default route.
type Route struct {
	Family    wellknown.Family
	Interface string
	Gateway   netip.Addr
	Source    netip.Addr
}

// containerInterface matches what container runtimes, CNI plugins and hypervisors name their own devices.
// The kind of device tells nothing: br0 or vmbr0 is often the host's real interface.
var containerInterface = regexp.MustCompile(`^(lo|rove0|rove\.vxlan|rove\.wg|docker.*|br-[0-9a-f]{12}|cni.*|podman\d+|nerdctl\d+|flannel.*|cali.*|vxlan\.calico|tunl\d+|cilium_.*|lxc.*|lxdbr\d+|incusbr\d+|virbr\d+|veth.*|kube-.*|weave|nodelocaldns)$`)

// Own reports whether the interface connects the host to a network, rather than containers to the host.
func (c Interface) Own() bool { return !containerInterface.MatchString(c.Name) }

func (a Addr) reachable() bool { return a.Addr().IsGlobalUnicast() && !a.Passing && !a.Floats }

func (a Addr) ordinary() bool { return a.reachable() && !a.Secondary && !a.IsSingleIP() }

// virtual reports whether a looks like an address that floats between hosts.
func (c Interface) virtual(a Addr) bool {
	return !a.ordinary() && slices.ContainsFunc(c.Addrs, func(other Addr) bool { return other.ordinary() && other.Addr().Is4() == a.Addr().Is4() })
}

// Find returns the interface that is up and holds addr.
func (s Snapshot) Find(addr netip.Addr) (Interface, bool) {
	for _, iface := range s.Interfaces {
		if iface.Up && slices.ContainsFunc(iface.Addrs, func(a Addr) bool { return a.Addr() == addr }) {
			return iface, true
		}
	}
	return Interface{}, false
}

// Networks returns the subnets that the host's own interfaces are on, each with the host's address in it.
func (s Snapshot) Networks() (networks []netip.Prefix) {
	for _, iface := range s.Interfaces {
		for _, a := range iface.Addrs {
			if iface.Up && iface.Own() && a.reachable() && !iface.virtual(a) {
				networks = append(networks, a.Prefix)
			}
		}
	}
	return networks
}

// Overlap returns a network of the host's that shares addresses with r.
func (s Snapshot) Overlap(r netip.Prefix) (netip.Prefix, bool) {
	for _, lan := range s.Networks() {
		if lan.Overlaps(r) {
			return lan.Masked(), true
		}
	}
	return netip.Prefix{}, false
}

// Everyone returns the addresses that reach all the neighbours on the host's LANs, in one family.
func (s Snapshot) Everyone(family wellknown.Family) (addrs []netip.Addr) {
	for _, network := range s.Networks() {
		if iface, _ := s.Find(network.Addr()); family.Has(network.Addr()) && (family == wellknown.IPv6 || network.Bits() < 31) {
			addrs = append(addrs, LAN{iface.Name, network}.Everyone())
		}
	}
	return addrs
}
