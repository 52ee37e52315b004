// Package netpol enforces NetworkPolicy on one node. Compile decides, and Enforcer watches and applies.
package netpol

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/knftables"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/nft"
)

// Table holds the rules.
const Table = "rove-policy"

// World is all that a node's rules depend on.
type World struct {
	Policies   []*networking.NetworkPolicy
	Pods       []Pod
	Namespaces map[string]labels.Set
	Fixtures   []Fixture
	// Ranges are this node's. An address in them that no pod is known to have gets no traffic, since it may be
	// that of a pod that is starting.
	Ranges []netip.Prefix
}

// Pod is a pod with addresses of its own.
type Pod struct {
	Namespace string
	Labels    labels.Set
	Addrs     []netip.Addr
	Ports     []core.ContainerPort
	Local     bool
}

// Fixture is a Service that the node serves itself, as the pod that policies take it for. Its Addrs are the
// Service's, and with no Labels no selector matches it.
type Fixture struct {
	Pod
	// Target is its real port, on the node-local address.
	Target int32
}

// direction is what differs between ingress and egress.
type direction struct {
	kind networking.PolicyType
	// own and far are the fields of a packet that hold the pod's address, and its peer's.
	own, far string
}

var (
	ingress  = direction{networking.PolicyTypeIngress, "daddr", "saddr"}
	egress   = direction{networking.PolicyTypeEgress, "saddr", "daddr"}
	families = []wellknown.Family{wellknown.IPv4, wellknown.IPv6}
)

// Compile returns the node's table, which is empty if no policy selects a pod here. It holds no text of a user's.
//
// What the node itself sends is not filtered, so probes always work.
func Compile(w World) nft.Table {
	var chains []*nft.Chain
	forward := nft.Filter(knftables.ForwardHook)
	input := nft.Filter(knftables.InputHook)
	input.Add(`iifname "lo" accept`)
	for _, hook := range []*nft.Chain{forward, input} {
		hook.Add("ct state established,related accept")
		hook.Add("icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept")
	}
	for _, d := range []direction{egress, ingress} {
		if added := w.chains(d); added != nil {
			chains = append(chains, added...)
			forward.Add("jump %s", d.kind)
			if d == egress {
				input.Add("jump %s", d.kind)
			}
		}
	}
	if chains == nil {
		return nft.Table{Name: Table}
	}
	return nft.Table{Name: Table, Chains: append(chains, forward, input)}
}

// chains returns one chain for each isolated pod, and last, one that sorts packets into them.
func (w World) chains(d direction) (chains []*nft.Chain) {
	verdicts := map[netip.Addr]string{}
	isolation := false
	for _, pod := range w.Pods {
		if !pod.Local {
			continue
		}
		verdict := "return"
		rules, isolated := w.rulesFor(pod, d)
		isolation = isolation || isolated
		if isolated && len(pod.Addrs) > 0 {
			chain := nft.NewChain(fmt.Sprint(d.kind, len(chains)))
			w.fill(chain, pod, d, rules)
			chains = append(chains, chain)
			verdict = "goto " + chain.Name
		}
		for _, addr := range pod.Addrs {
			verdicts[addr] = verdict
		}
	}
	if !isolation {
		return nil
	}
	sorter := nft.NewChain(string(d.kind))
	// Every pod has a link-local address too, also in an IPv4 cluster, and nobody tells us which.
	sorter.Add("iifname %q ip6 %s fe80::/10 drop", wellknown.Bridge, d.own)
	for _, family := range families {
		var entries []string
		for _, addr := range of(family, slices.Collect(maps.Keys(verdicts))) {
			entries = append(entries, fmt.Sprint(addr, " : ", verdicts[addr]))
		}
		if entries != nil {
			sorter.Add("%s %s vmap { %s }", family.Nft(), d.own, strings.Join(entries, " , ")) // knftables ends a chain's name only at a space
		}
		if own := family.PickRange(w.Ranges); own.IsValid() {
			sorter.Add("%s %s %s drop", family.Nft(), d.own, own)
		}
	}
	return append(chains, sorter)
}

func (w World) fill(chain *nft.Chain, pod Pod, d direction, rules []rule) {
	for _, addr := range pod.Addrs { // a pod always reaches itself, also through a Service
		chain.Add("%s %s %s return", wellknown.FamilyOf(addr).Nft(), d.far, addr)
	}
	if d == egress {
		w.addFixtures(chain, rules)
	}
	for _, r := range rules {
		for _, peers := range w.peerMatches(r, d) {
			for _, ports := range w.portMatches(r, pod, d) {
				if peers.fits(ports) {
					chain.Add("%s", strings.Join(strings.Fields(peers.text+" "+ports.text+" return"), " "))
				}
			}
		}
	}
	chain.Add("drop")
}

// addFixtures settles the node's own Services, whose real addresses and ports are not what policies name.
func (w World) addFixtures(chain *nft.Chain, rules []rule) {
	for _, f := range w.Fixtures {
		for _, protocol := range []core.Protocol{core.ProtocolTCP, core.ProtocolUDP} {
			verdict := "drop"
			if slices.ContainsFunc(rules, func(r rule) bool { return w.reaches(r, f) && r.opens(f, protocol) }) {
				verdict = "return"
			}
			for _, family := range families {
				chain.Add("%s daddr %s %s dport %d %s", family.Nft(), family.NodeLocal(), transports[protocol], f.Target, verdict)
			}
		}
	}
}

// match is a part of an nftables rule. One that names an address holds for that family only.
type match struct {
	text   string
	family *wellknown.Family
}

func (m match) fits(other match) bool {
	return m.family == nil || other.family == nil || *m.family == *other.family
}

func inSet(field string, addrs []netip.Addr, more string) (matches []match) {
	for _, family := range families {
		if some := of(family, addrs); len(some) > 0 {
			matches = append(matches, match{fmt.Sprintf("%s %s { %s } %s", family.Nft(), field, strings.Join(cluster.Strings(some), ", "), more), &family})
		}
	}
	return matches
}

func of(family wellknown.Family, addrs []netip.Addr) []netip.Addr {
	some := slices.DeleteFunc(slices.Clone(addrs), func(a netip.Addr) bool { return !family.Has(a) })
	slices.SortFunc(some, netip.Addr.Compare)
	return slices.Compact(some)
}

func (w World) peerMatches(r rule, d direction) (matches []match) {
	if len(r.peers) == 0 {
		return []match{{}}
	}
	for _, b := range r.blocks() {
		family := wellknown.FamilyOf(b.all.Addr())
		text := fmt.Sprintf("%s %s %s", family.Nft(), d.far, b.all)
		for _, except := range b.except {
			text += fmt.Sprintf(" %s %s != %s", family.Nft(), d.far, except)
		}
		matches = append(matches, match{text, &family})
	}
	var addrs []netip.Addr
	for _, pod := range w.Pods {
		if w.selects(r, pod) {
			addrs = append(addrs, pod.Addrs...)
		}
	}
	return append(matches, inSet(d.far, addrs, "")...)
}

var transports = map[core.Protocol]string{core.ProtocolTCP: "tcp", core.ProtocolUDP: "udp", core.ProtocolSCTP: "sctp"}

func (w World) portMatches(r rule, pod Pod, d direction) (matches []match) {
	if len(r.ports) == 0 {
		return []match{{}}
	}
	for _, port := range r.ports {
		transport, known := transports[protocolOf(port)]
		switch {
		case !known:
		case port.Port == nil:
			matches = append(matches, match{text: "meta l4proto " + transport})
		case port.Port.Type == intstr.Int:
			first, last := span(port)
			matches = append(matches, match{text: fmt.Sprintf("%s dport %s", transport, strings.TrimSuffix(fmt.Sprint(first, "-", last), fmt.Sprint("-", first)))})
		default:
			// A name means a number of the destination's choosing.
			destinations := w.Pods
			if d == ingress {
				destinations = []Pod{pod}
			}
			byNumber := map[int32][]netip.Addr{}
			for _, destination := range destinations {
				for _, declared := range destination.Ports {
					if declared.Name == port.Port.StrVal && cmp.Or(declared.Protocol, core.ProtocolTCP) == protocolOf(port) {
						byNumber[declared.ContainerPort] = append(byNumber[declared.ContainerPort], destination.Addrs...)
					}
				}
			}
			for _, number := range slices.Sorted(maps.Keys(byNumber)) {
				matches = append(matches, inSet("daddr", byNumber[number], fmt.Sprintf("%s dport %d", transport, number))...)
			}
		}
	}
	return matches
}
