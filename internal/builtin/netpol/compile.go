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
	// IPVS means that Services' packets are not forwarded: IPVS takes them at the input hook, and sends them from the output hook.
	IPVS bool
}

// afterIPVS is a priority of the input hook at which a Service's address has been translated.
const afterIPVS = "110"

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
// Each rule of a policy is in it once, however many pods that selects.
//
// What the node itself sends is not filtered, so probes always work.
func Compile(w World) nft.Table {
	c := compiler{World: w, sets: sets{names: map[string]string{}}, peers: map[string][]match{}, named: map[namedPort][]match{}}
	var chains []*nft.Chain
	forward := nft.Filter(knftables.ForwardHook)
	input := nft.Filter(knftables.InputHook)
	passing := []*nft.Chain{forward}
	if w.IPVS {
		input = nft.Hook(knftables.FilterType, knftables.InputHook, afterIPVS)
		output := nft.Filter(knftables.OutputHook)
		output.Add("fib saddr type local accept")
		passing = append(passing, output)
	}
	input.Add(`iifname "lo" accept`)
	hooks := append(slices.Clone(passing), input)
	for _, hook := range hooks {
		hook.Add("ct state established,related accept")
		hook.Add("icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept")
	}
	for _, d := range []direction{egress, ingress} {
		if added := c.chains(d); added != nil {
			chains = append(chains, added...)
			for _, hook := range passing {
				hook.Add("jump %s", d.kind)
			}
			if d == egress {
				input.Add("jump %s", d.kind)
			}
		}
	}
	if chains == nil {
		return nft.Table{Name: Table}
	}
	return nft.Table{Name: Table, Sets: c.sets.all, Chains: append(chains, hooks...)}
}

// compiler keeps what many rules have in common.
type compiler struct {
	World
	sets sets
	// peers holds the matches for the pods that some selectors take in.
	peers map[string][]match
	// named holds the matches for a port's name on any pod.
	named map[namedPort][]match
}

type namedPort struct {
	name     string
	protocol core.Protocol
}

// chains returns one chain for each namespace with isolated pods, and last, one that sorts packets into them.
func (c *compiler) chains(d direction) (chains []*nft.Chain) {
	verdicts := map[netip.Addr]string{}
	local := map[string][]Pod{}
	for _, pod := range c.Pods {
		if !pod.Local {
			continue
		}
		local[pod.Namespace] = append(local[pod.Namespace], pod)
		for _, addr := range pod.Addrs {
			verdicts[addr] = "return"
		}
	}
	for _, namespace := range slices.Sorted(maps.Keys(local)) {
		rules, isolated := c.rulesFor(namespace, local[namespace], d)
		if len(isolated) == 0 {
			continue
		}
		chain := nft.NewChain(fmt.Sprint(d.kind, len(chains)))
		c.fill(chain, isolated, d, rules)
		chains = append(chains, chain)
		for _, addr := range addrsOf(isolated) {
			verdicts[addr] = "goto " + chain.Name
		}
	}
	if chains == nil {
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
		if own := family.PickRange(c.Ranges); own.IsValid() {
			sorter.Add("%s %s %s drop", family.Nft(), d.own, own)
		}
	}
	return append(chains, sorter)
}

func (c *compiler) fill(chain *nft.Chain, isolated []Pod, d direction, rules []rule) {
	for _, addr := range addrsOf(isolated) { // a pod always reaches itself, also through a Service
		chain.Add("%[1]s saddr %[2]s %[1]s daddr %[2]s return", wellknown.FamilyOf(addr).Nft(), addr)
	}
	if d == egress {
		c.addFixtures(chain, rules)
	}
	for _, r := range rules {
		own := c.sets.holding(d.own, addrsOf(r.pods))
		allow(chain, both(both(own, c.peerMatches(r, d)), c.portMatches(r, d)))
	}
	chain.Add("drop")
}

func allow(chain *nft.Chain, matches []match) {
	for _, m := range matches {
		chain.Add("%s return", m.text)
	}
}

// addFixtures settles the node's own Services, whose real addresses and ports are not what policies name.
func (c *compiler) addFixtures(chain *nft.Chain, rules []rule) {
	for _, f := range c.Fixtures {
		for _, protocol := range []core.Protocol{core.ProtocolTCP, core.ProtocolUDP} {
			var callers []netip.Addr
			for _, r := range rules {
				if r.opens(f, protocol) && c.reaches(r, f) {
					callers = append(callers, addrsOf(r.pods)...)
				}
			}
			allowed := c.sets.holding("saddr", callers)
			for _, family := range families {
				target := match{fmt.Sprintf("%s daddr %s %s dport %d", family.Nft(), family.NodeLocal(), transports[protocol], f.Target), &family}
				allow(chain, both(allowed, []match{target}))
				chain.Add("%s drop", target.text)
			}
		}
	}
}

func (c *compiler) peerMatches(r rule, d direction) (matches []match) {
	if len(r.peers) == 0 {
		return anything
	}
	for _, b := range r.blocks() {
		family := wellknown.FamilyOf(b.all.Addr())
		text := fmt.Sprintf("%s %s %s", family.Nft(), d.far, b.all)
		for _, except := range b.except {
			text += fmt.Sprintf(" %s %s != %s", family.Nft(), d.far, except)
		}
		matches = append(matches, match{text, &family})
	}
	key := fmt.Sprint(d.far, " ", r.namespace)
	for _, peer := range r.peers {
		key += " " + peer.String()
	}
	if _, known := c.peers[key]; !known {
		c.peers[key] = c.sets.holding(d.far, addrsOf(c.peersAmong(c.Pods, r)))
	}
	return append(matches, c.peers[key]...)
}

var transports = map[core.Protocol]string{core.ProtocolTCP: "tcp", core.ProtocolUDP: "udp", core.ProtocolSCTP: "sctp"}

func (c *compiler) portMatches(r rule, d direction) (matches []match) {
	if len(r.ports) == 0 {
		return anything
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
		case d == ingress:
			matches = append(matches, c.namedOn(r.pods, namedPort{port.Port.StrVal, protocolOf(port)})...)
		default:
			matches = append(matches, c.namedOnAny(namedPort{port.Port.StrVal, protocolOf(port)})...)
		}
	}
	return matches
}

func (c *compiler) namedOnAny(port namedPort) []match {
	if _, known := c.named[port]; !known {
		c.named[port] = c.namedOn(c.Pods, port)
	}
	return c.named[port]
}

// namedOn matches a port by its name, which means a number of the destination's choosing.
func (c *compiler) namedOn(destinations []Pod, port namedPort) (matches []match) {
	byNumber := map[int32][]netip.Addr{}
	for _, destination := range destinations {
		for _, declared := range destination.Ports {
			if port == (namedPort{declared.Name, cmp.Or(declared.Protocol, core.ProtocolTCP)}) {
				byNumber[declared.ContainerPort] = append(byNumber[declared.ContainerPort], destination.Addrs...)
			}
		}
	}
	for _, number := range slices.Sorted(maps.Keys(byNumber)) {
		onPort := match{text: fmt.Sprintf("%s dport %d", transports[port.protocol], number)}
		matches = append(matches, both(c.sets.holding("daddr", byNumber[number]), []match{onPort})...)
	}
	return matches
}
