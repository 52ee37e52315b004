package redirect

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"sigs.k8s.io/knftables"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/nft"
)

// Table holds the rules.
const Table = "rove-services"

// firstEphemeral is where the ports begin that Linux gives to clients. The rules for loopback keep no state, so they
// cannot tell a call to such a port from a reply.
const firstEphemeral = 32768

// Plan is all that a node's rules depend on.
type Plan struct {
	Known
	Exposure cluster.Exposure
	Families []wellknown.Family
	// Own are the Node's addresses.
	Own []netip.Addr
	// LANs are the host's subnets, and Fixed all its addresses that do not float.
	LANs  []netip.Prefix
	Fixed []netip.Addr
	// OnlyNarrows is for a node whose kube-proxy takes no part in redirects.
	OnlyNarrows bool
	// Needs are the ports of the host's own programs, and OnLoopback those that they have at 127.0.0.1.
	Needs, OnLoopback []wellknown.Port
}

// served leaves out the LoadBalancers that would take a port from the host.
func (p Plan) served() []Shared {
	return slices.DeleteFunc(slices.Clone(p.Shared), func(s Shared) bool {
		return slices.ContainsFunc(s.Ports, func(port wellknown.Port) bool { return slices.Contains(p.Needs, port) })
	})
}

// Answers reports whether a LoadBalancer takes calls from outside to a port at one of the host's addresses.
func (p Plan) Answers(addr netip.Addr, port wellknown.Port) bool {
	return p.Exposure.Admits(addr, p.Own) && slices.ContainsFunc(p.served(), func(s Shared) bool {
		return !s.Elsewhere && slices.Contains(s.Ports, port) && wellknown.FamilyOf(addr).Pick(s.Targets).IsValid()
	})
}

// Rules returns the table, which has no chain if there is nothing to do.
//
// kube-proxy knows a LoadBalancer only by the addresses in its status. So the first packet of a call to any other address
// of the host is given one of those, after conntrack has noted where it was going and before kube-proxy translates it.
// The replies then come from the address that was called, and traffic policies and source ranges hold.
func (p Plan) Rules() nft.Table {
	local := nft.NewChain("local")
	incoming := named("incoming", nft.Hook(knftables.FilterType, knftables.PreroutingHook, knftables.ManglePriority))
	outgoing := named("outgoing", nft.Hook(knftables.FilterType, knftables.OutputHook, knftables.ManglePriority))
	input := nft.Filter(knftables.InputHook)
	for _, family := range p.Families {
		p.narrow(incoming, family)
		if p.OnlyNarrows {
			continue
		}
		p.redirect(local, family)
		if floating := p.floating(family); len(floating) > 0 {
			// What arrives here is for no Service, and the host's own ports do not belong on a Service's address.
			input.Add("%s daddr %s meta l4proto { tcp, udp, sctp } reject", family.Nft(), set(floating))
		}
	}
	if len(local.Rules) > 0 {
		incoming.Add("ct state new fib daddr type local jump local")
		outgoing.Add("ct state new fib daddr type local jump local")
	}
	chains := append([]*nft.Chain{local, incoming, outgoing, input}, p.loopback()...)
	return nft.Table{Name: Table, Chains: slices.DeleteFunc(chains, func(c *nft.Chain) bool { return len(c.Rules) == 0 })}
}

func named(name string, c *nft.Chain) *nft.Chain {
	c.Name = name
	return c
}

// floating returns only the addresses that this node could hold. A Service may name any, also one that the host needs.
func (p Plan) floating(family wellknown.Family) (addrs []netip.Addr) {
	for _, f := range p.Floating {
		onLAN := slices.ContainsFunc(p.LANs, func(lan netip.Prefix) bool { return cluster.IsHostIn(f.Addr, lan) })
		if family.Has(f.Addr) && onLAN && !slices.Contains(p.Fixed, f.Addr) {
			addrs = append(addrs, f.Addr)
		}
	}
	return addrs
}

// exposed returns the host's addresses that Services answer on.
func (p Plan) exposed(family wellknown.Family) (ranges []netip.Prefix) {
	switch p.Exposure.Scope {
	case cluster.AllAddresses:
		return []netip.Prefix{family.Everything()}
	case cluster.InRanges:
		ranges = slices.Clone(p.Exposure.Ranges)
	default:
		for _, addr := range p.Own {
			ranges = append(ranges, wellknown.Single(addr))
		}
	}
	if p.exposesLoopback() {
		ranges = append(ranges, wellknown.Single(wellknown.NodeLocal))
	}
	return slices.DeleteFunc(ranges, func(r netip.Prefix) bool { return !family.Has(r.Addr()) })
}

func (p Plan) exposesLoopback() bool {
	return slices.Contains(p.Families, wellknown.IPv4) && p.Exposure.Admits(wellknown.Loopback, nil)
}

var loopbacks = [...]netip.Prefix{wellknown.IPv4: netip.MustParsePrefix("127.0.0.0/8"), wellknown.IPv6: netip.MustParsePrefix("::1/128")}

func (p Plan) redirect(local *nft.Chain, family wellknown.Family) {
	ip, exposed := family.Nft(), p.exposed(family)
	var targets []string
	for _, s := range p.served() {
		for _, port := range s.Ports {
			if target := family.Pick(s.Targets); target.IsValid() && !slices.ContainsFunc(targets, hasKey(port)) {
				targets = append(targets, fmt.Sprintf("%s : %s", key(port), target))
			}
		}
	}
	if len(targets) == 0 || len(exposed) == 0 {
		return
	}
	local.Add("%s daddr %s return", ip, loopbacks[family])
	if floating := p.floating(family); len(floating) > 0 {
		local.Add("%s daddr %s return", ip, set(floating))
	}
	local.Add("%s daddr %s meta l4proto . th dport %s return", ip, family.NodeLocal(), portSet(onNodeLocal))
	for _, r := range exposed { // one by one, since the members of a set may not overlap
		local.Add("%[1]s daddr %[2]s %[1]s daddr set meta l4proto . th dport map { %[3]s } return", ip, r, strings.Join(targets, ", "))
	}
}

// onNodeLocal are rove's own ports there.
var onNodeLocal = []wellknown.Port{
	{Number: wellknown.BalancerPort, Protocol: "TCP"}, {Number: wellknown.DNSPort, Protocol: "TCP"}, {Number: wellknown.DNSPort, Protocol: "UDP"},
}

// narrow keeps NodePorts, which kube-proxy serves on every address, from those that are not exposed.
func (p Plan) narrow(incoming *nft.Chain, family wellknown.Family) {
	if len(p.NodePorts) == 0 || p.Exposure.Scope == cluster.AllAddresses || p.Exposure.Scope == cluster.AsReleased {
		return
	}
	outside := "meta nfproto " + strings.ToLower(family.String())
	for _, r := range p.exposed(family) {
		outside += fmt.Sprintf(" %s daddr != %s", family.Nft(), r)
	}
	if floating := p.floating(family); len(floating) > 0 {
		outside += fmt.Sprintf(" %s daddr != %s", family.Nft(), set(floating))
	}
	incoming.Add(`ct state new iifname != "lo" %s fib daddr type local meta l4proto . th dport %s drop`, outside, portSet(p.NodePorts))
}

// loopback lets 127.0.0.1 answer. Its packets may not leave the host, so they travel as the node-local address's, which
// is less to trust than route_localnet.
func (p Plan) loopback() []*nft.Chain {
	ports := slices.Clone(p.NodePorts)
	for _, s := range p.served() {
		ports = append(ports, s.Ports...)
	}
	ports = slices.DeleteFunc(ports, func(port wellknown.Port) bool {
		return port.Number >= firstEphemeral || slices.Contains(p.OnLoopback, port) || wellknown.IsComponents(port.Number)
	})
	if len(ports) == 0 || p.OnlyNarrows || !p.exposesLoopback() {
		return nil
	}
	const rule = "ip saddr %[1]s ip daddr %[1]s meta l4proto . th %[3]s %[4]s ip saddr set %[2]s ip daddr set %[2]s"
	calls := named("from-loopback", nft.Hook(knftables.FilterType, knftables.OutputHook, knftables.RawPriority))
	calls.Add(rule, wellknown.Loopback, wellknown.NodeLocal, "dport", portSet(ports))
	replies := named("to-loopback", nft.Hook(knftables.FilterType, knftables.InputHook, "200")) // after NAT has been undone
	replies.Add(rule, wellknown.NodeLocal, wellknown.Loopback, "sport", portSet(ports))
	return []*nft.Chain{calls, replies}
}

// protocols keeps whatever else a Service might name out of the rules.
var protocols = map[string]string{"TCP": "tcp", "UDP": "udp", "SCTP": "sctp"}

func key(p wellknown.Port) string {
	return fmt.Sprintf("%s . %d", cmp.Or(protocols[p.Protocol], "tcp"), p.Number)
}

func hasKey(p wellknown.Port) func(string) bool {
	return func(element string) bool { return strings.HasPrefix(element, key(p)+" ") }
}

func portSet(ports []wellknown.Port) string {
	var keys []string
	for _, p := range ports {
		keys = append(keys, key(p))
	}
	return "{ " + strings.Join(slices.Compact(slices.Sorted(slices.Values(keys))), ", ") + " }"
}

func set(addrs []netip.Addr) string { return "{ " + strings.Join(cluster.Strings(addrs), ", ") + " }" }
