package firewall

import (
	"net/netip"
	"slices"

	"rove/internal/base/wellknown"
)

// Needs is the traffic that a node cannot do without.
type Needs struct {
	// APIPort is zero on an agent.
	APIPort uint16
	// Members are the addresses that other members may call from.
	Members []netip.Addr
	// ServerPorts are those that this node calls servers on.
	ServerPorts []uint16
	// Pods are the cluster's pod ranges, or none on a node that runs no pods.
	Pods []netip.Prefix
	// Devices are those of rove's that pods' packets arrive on.
	Devices []string
	// Routed means that packets from other nodes' pods may also arrive on any other.
	Routed bool
	// TunnelPorts are the UDP ports of pods' traffic. VXLAN's is guarded by the pod network's own table, and WireGuard
	// answers no stranger.
	TunnelPorts []uint16
}

// normal returns the needs without what changes no rule.
func (n Needs) normal() Needs {
	n.ServerPorts = slices.Compact(slices.Sorted(slices.Values(without(n.ServerPorts, []uint16{0}))))
	if n.APIPort == 0 && !n.Routed {
		n.Members = nil
	}
	return n
}

// hook is where in a packet's way a firewall judges it.
type hook string

const (
	input   hook = "input"
	forward hook = "forward"
	output  hook = "output"
)

var (
	hooks    = []hook{input, forward, output}
	families = []wellknown.Family{wellknown.IPv4, wellknown.IPv6}
)

// rule accepts the packets that match all of its fields that are set. Its addresses are of one family.
type rule struct {
	hook hook
	// device is the one that a packet arrives on or, for output, leaves by.
	device   string
	protocol string
	port     uint16
	from     []netip.Prefix
	to       netip.Prefix
	// replies matches the packets of connections that are under way.
	replies bool
	// translated matches the connections whose destination kube-proxy or a host port has rewritten.
	translated bool
	// members means that from lists the members, and so changes with every move.
	members bool
}

// family returns the family of the rule's addresses, if it has any.
func (r rule) family() (_ wellknown.Family, has bool) {
	if len(r.from) > 0 {
		return wellknown.FamilyOf(r.from[0].Addr()), true
	}
	return wellknown.FamilyOf(r.to.Addr()), r.to.IsValid()
}

// appliesTo reports whether the rule can match a packet of this family.
func (r rule) appliesTo(family wellknown.Family) bool {
	own, has := r.family()
	return !has || own == family
}

// basic reports whether ufw and firewalld come with the rule.
func (r rule) basic() bool { return r.replies || r.device == "lo" }

// rules returns what a firewall has to accept.
func (n Needs) rules() []rule {
	return slices.Concat(n.nodeRules(), n.podRules(), n.tunnelRules(), n.fromMembers(n.api()...))
}

// rulesByHand are for a person to add once, so they cannot follow the members to the API's port.
func (n Needs) rulesByHand() []rule {
	return slices.Concat(n.nodeRules(), n.podRules(), n.tunnelRules(), n.api())
}

func (n Needs) nodeRules() (rules []rule) {
	for _, h := range []hook{input, output} {
		rules = append(rules, rule{hook: h, device: "lo"}, rule{hook: h, replies: true}, rule{hook: h, protocol: "udp", port: wellknown.BeaconPort})
	}
	for _, port := range n.ServerPorts {
		rules = append(rules, rule{hook: output, protocol: "tcp", port: port})
	}
	return rules
}

func (n Needs) podRules() (rules []rule) {
	if len(n.Pods) == 0 {
		return nil
	}
	for _, h := range []hook{input, forward} {
		for _, device := range n.Devices {
			rules = append(rules, rule{hook: h, device: device})
		}
		if !n.Routed {
			continue
		}
		for _, pods := range n.Pods {
			rules = append(rules, rule{hook: h, from: []netip.Prefix{pods}})
		}
	}
	for _, pods := range n.Pods {
		rules = append(rules, rule{hook: forward, to: pods, replies: true}, rule{hook: output, to: pods})
		// A packet that kube-proxy turns to this address is still filtered as leaving by the device of its first route.
		nodeLocal := wellknown.FamilyOf(pods.Addr()).NodeLocal()
		rules = append(rules, rule{hook: output, to: wellknown.Single(nodeLocal)})
		if n.Routed {
			// Without a tunnel, a host calls other nodes' pods from its own address.
			rules = append(rules, n.fromMembers(rule{hook: forward, to: pods})...)
		}
	}
	return rules
}

func (n Needs) tunnelRules() (rules []rule) {
	for _, port := range n.TunnelPorts {
		rules = append(rules, rule{hook: input, protocol: "udp", port: port}, rule{hook: output, protocol: "udp", port: port})
	}
	return rules
}

// fromMembers narrows rules to the members' addresses.
func (n Needs) fromMembers(rules ...rule) (narrowed []rule) {
	for _, r := range rules {
		for _, family := range families {
			own := r
			own.members = true
			for _, addr := range n.Members {
				if family.Has(addr) {
					own.from = append(own.from, wellknown.Single(addr))
				}
			}
			if len(own.from) > 0 && r.appliesTo(family) {
				narrowed = append(narrowed, own)
			}
		}
	}
	return narrowed
}

// api returns the rule that opens a server's port to anyone.
func (n Needs) api() []rule {
	if n.APIPort == 0 {
		return nil
	}
	return []rule{{hook: input, protocol: "tcp", port: n.APIPort}}
}

// loadBalancers returns the rules that open LoadBalancers, NodePorts and host ports to anyone. By the time that a
// firewall sees such a packet, it is on its way to a pod.
func (n Needs) loadBalancers() (rules []rule) {
	for _, pods := range n.Pods {
		rules = append(rules, rule{hook: forward, to: pods, translated: true})
	}
	return rules
}

// where returns the rules for which keep is true.
func where(rules []rule, keep func(rule) bool) []rule {
	return slices.DeleteFunc(slices.Clone(rules), func(r rule) bool { return !keep(r) })
}

// each returns what write makes of each item.
func each[T any](items []T, write func(T) string) (lines []string) {
	for _, item := range items {
		lines = append(lines, write(item))
	}
	return lines
}

// source writes a range, or an address alone.
func source(p netip.Prefix) string {
	if p.IsSingleIP() {
		return p.Addr().String()
	}
	return p.String()
}
