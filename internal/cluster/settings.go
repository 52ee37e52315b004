package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"rove/internal/base/wellknown"
)

// VPN is the network that nodes' addresses are on.
type VPN string

// The VPNs.
const (
	Tailscale VPN = "tailscale"
	NoVPN     VPN = "none"
)

// Flag is a yes or a no that may be left unsaid.
type Flag string

// The values of a Flag that was given.
const (
	Yes Flag = "true"
	No  Flag = "false"
)

// Settings are the choices that every node shares. Ranges are lists with one entry per address family, the
// primary one first. In what a node states, a zero field means "as the cluster has it".
type Settings struct {
	PodRanges     []netip.Prefix `json:"podRanges,omitempty"`
	ServiceRanges []netip.Prefix `json:"serviceRanges,omitempty"`
	DNS           []netip.Addr   `json:"dns,omitempty"`
	Domain        string         `json:"domain,omitempty"`
	NodePorts     string         `json:"nodePorts,omitempty"`
	// These are zero in the record of a cluster that is older than they are. NodeBits reads them.
	NodeBitsIPv4 int `json:"nodeBitsIPv4,omitempty"`
	NodeBitsIPv6 int `json:"nodeBitsIPv6,omitempty"`

	// Backend is the one that the cluster was created with, and decides pods' MTU for good.
	Backend  Backend `json:"backend,omitempty"`
	VPN      VPN     `json:"vpn,omitempty"`
	IPv6Masq Flag    `json:"ipv6Masq,omitempty"`
	// ViaExternal sends pod traffic to nodes' external addresses.
	ViaExternal Flag `json:"viaExternal,omitempty"`

	// These alone can change once the cluster exists.
	Addons   Addons        `json:"switches,omitzero"`
	Changed  BackendChoice `json:"changedBackend,omitzero"`
	Frontend Frontend      `json:"frontend,omitzero"`

	unknown unknownFields
}

type familyDefaults struct {
	pods, services netip.Prefix
	// nodeBits is the size of each node's share of the pod range.
	nodeBits int
}

var defaults = [...]familyDefaults{
	wellknown.IPv4: {netip.MustParsePrefix("10.42.0.0/16"), netip.MustParsePrefix("10.43.0.0/16"), 24},
	wellknown.IPv6: {netip.MustParsePrefix("fd00:42::/56"), netip.MustParsePrefix("fd00:43::/112"), 64},
}

func familiesOf(ranges []netip.Prefix) (families []wellknown.Family) {
	for _, r := range ranges {
		families = append(families, wellknown.FamilyOf(r.Addr()))
	}
	return families
}

// WithDefaults fills in what the first server left unsaid. Either kind of range gives the other its families.
func (s Settings) WithDefaults() Settings {
	if len(s.PodRanges)+len(s.ServiceRanges) == 0 {
		s.PodRanges = []netip.Prefix{defaults[wellknown.IPv4].pods}
	}
	if len(s.PodRanges) == 0 {
		for _, family := range familiesOf(s.ServiceRanges) {
			s.PodRanges = append(s.PodRanges, defaults[family].pods)
		}
	}
	if len(s.ServiceRanges) == 0 {
		for _, family := range s.Families() {
			s.ServiceRanges = append(s.ServiceRanges, defaults[family].services)
		}
	}
	if len(s.DNS) == 0 {
		for _, services := range s.ServiceRanges {
			s.DNS = append(s.DNS, wellknown.Nth(services, 10))
		}
	}
	s.Domain, s.NodePorts = cmp.Or(s.Domain, "cluster.local"), cmp.Or(s.NodePorts, "30000-32767")
	s.Backend, s.VPN = cmp.Or(s.Backend, VXLAN), cmp.Or(s.VPN, NoVPN)
	s.IPv6Masq, s.ViaExternal = cmp.Or(s.IPv6Masq, No), cmp.Or(s.ViaExternal, No)
	return s
}

// OrServices returns the settings with these ranges for Services, unless they state their own.
func (s Settings) OrServices(ranges []netip.Prefix) Settings {
	if len(s.ServiceRanges) == 0 {
		s.ServiceRanges = ranges
	}
	return s
}

// Families returns the cluster's address families, the primary one first.
func (s Settings) Families() []wellknown.Family { return familiesOf(s.PodRanges) }

// Ranges returns those of pods, and then those of Services.
func (s Settings) Ranges() []netip.Prefix { return slices.Concat(s.PodRanges, s.ServiceRanges) }

// Primary is the family of the kubernetes Service, and of the addresses that carry pod traffic.
func (s Settings) Primary() wellknown.Family { return s.Families()[0] }

// NodeLocals returns the node-local address in each of the cluster's families.
func (s Settings) NodeLocals() (addrs []netip.Addr) {
	for _, family := range s.Families() {
		addrs = append(addrs, family.NodeLocal())
	}
	return addrs
}

// APIService is the address of the kubernetes Service.
func (s Settings) APIService() netip.Addr { return wellknown.Nth(s.ServiceRanges[0], 1) }

// Validate reports why no cluster could be created with complete settings.
func (s Settings) Validate() error {
	if !slices.Equal(s.Families(), familiesOf(s.ServiceRanges)) {
		return fmt.Errorf("cluster-cidr %s and service-cidr %s must have the same families, in the same order", Commas(s.PodRanges), Commas(s.ServiceRanges))
	}
	var faults []error
	forbid := func(broken bool, format string, args ...any) {
		if broken {
			faults = append(faults, fmt.Errorf(format, args...))
		}
	}
	for i, family := range s.Families() {
		pods, services, own := s.PodRanges[i], s.ServiceRanges[i], family.NodeLocal()
		forbid(pods.Bits() > s.NodeBits(family), "cluster-cidr %s is smaller than the /%d that each node takes", pods, s.NodeBits(family))
		forbid(pods.Overlaps(services), "cluster-cidr %s overlaps service-cidr %s", pods, services)
		forbid(pods.Contains(own) || services.Contains(own), "cluster-cidr and service-cidr must not hold %s, which rove uses on every node", own)
	}
	for _, dns := range s.DNS {
		services := wellknown.FamilyOf(dns).PickRange(s.ServiceRanges)
		forbid(!services.Contains(dns) || !services.Contains(dns.Next()) || dns == services.Addr() || dns == s.APIService(),
			"cluster-dns %s is not a free address in service-cidr %s", dns, Commas(s.ServiceRanges))
	}
	hasIPv6, onVPN := slices.Contains(s.Families(), wellknown.IPv6), s.VPN == Tailscale
	forbid(onVPN && hasIPv6 && s.Backend == VXLAN,
		"IPv6 pods cannot run over Tailscale: its MTU leaves them 1230 bytes, and IPv6 needs 1280; give only an IPv4 cluster-cidr and service-cidr")
	forbid(onVPN && s.Backend == HostGW, "flannel-backend host-gw needs a shared LAN, which a VPN is not: leave it out")
	forbid(onVPN && s.Backend == WireGuard, "flannel-backend wireguard-native would run inside the VPN, which encrypts already: leave out one of them")
	forbid(s.ViaExternal == Yes && (onVPN || s.Backend != VXLAN && s.Backend != WireGuard),
		"flannel-external-ip needs flannel-backend vxlan or wireguard-native, and no VPN: leave it out")
	forbid(s.IPv6Masq == Yes && (!hasIPv6 || s.Backend == NoBackend), "flannel-ipv6-masq needs an IPv6 cluster-cidr, and rove's own pod network: leave it out")
	return errors.Join(faults...)
}

// Agrees returns a refusal that names each setting in which stated contradicts the cluster, or nil.
func (s Settings) Agrees(stated Settings) error {
	if s.VPN == Tailscale && stated.VPN == NoVPN {
		return Refuse(NotOnVPN, "the cluster's pod network runs over %s, and this machine is not logged in to it", s.VPN)
	}
	conflicts := s.Addons.conflicts(stated.Addons)
	if s.NodeBitsIPv6 == 0 {
		stated.NodeBitsIPv6 = 0 // the release that made this cluster took any size as an argument, and its nodes have to start
	}
	theirs := stated.byName()
	for i, ours := range s.WithDefaults().withNodeBits().byName() {
		if value := theirs[i].value; value != "" && value != ours.value {
			conflicts = append(conflicts, fmt.Sprintf("%s is %s here, but %s in the cluster", ours.name, value, ours.value))
		}
	}
	if conflicts == nil {
		return nil
	}
	return Refuse(Conflict, "%s", strings.Join(conflicts, "; "))
}

type namedValue struct{ name, value string }

func (s Settings) byName() []namedValue {
	return []namedValue{
		{"cluster-cidr", Commas(s.PodRanges)},
		{"service-cidr", Commas(s.ServiceRanges)},
		{"cluster-dns", Commas(s.DNS)},
		{"cluster-domain", s.Domain},
		{"service-node-port-range", s.NodePorts},
		{"node-cidr-mask-size-ipv4", unlessZero(s.NodeBitsIPv4)},
		{"node-cidr-mask-size-ipv6", unlessZero(s.NodeBitsIPv6)},
		{"flannel-backend", string(s.CurrentBackend())},
		{"flannel-ipv6-masq", string(s.IPv6Masq)},
		{"flannel-external-ip", string(s.ViaExternal)},
		{"the VPN (vpn-auth)", string(s.VPN)},
	}
}

func unlessZero(n int) string {
	if n == 0 {
		return ""
	}
	return strconv.Itoa(n)
}

// Strings returns each item's text.
func Strings[T fmt.Stringer](items []T) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return texts
}

// Commas writes a list as a flag takes it.
func Commas[T fmt.Stringer](items []T) string { return strings.Join(Strings(items), ",") }

// Spaces writes a list as a Corefile takes it.
func Spaces[T fmt.Stringer](items []T) string { return strings.Join(Strings(items), " ") }
