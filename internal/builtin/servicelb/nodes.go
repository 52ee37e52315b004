package servicelb

import (
	"maps"
	"net/netip"
	"slices"

	core "k8s.io/api/core/v1"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/mesh/addrbook"
)

// ChosenLabel limits LoadBalancers to the Nodes that have it, once any does. The name is k3s's.
const ChosenLabel = "svccontroller.k3s.cattle.io/enablelb"

// IsChosen reports whether a Node has ChosenLabel.
func IsChosen(n *core.Node) bool { return n.Labels[ChosenLabel] == "true" }

// MayServe reports whether a Node's labels let it serve LoadBalancers. limited is whether any Node is chosen.
func MayServe(n *core.Node, limited bool) bool {
	_, excluded := n.Labels[core.LabelNodeExcludeBalancers]
	return !excluded && (!limited || IsChosen(n))
}

// Needs returns the ports that no LoadBalancer may take on a member.
func Needs(member addrbook.Entry, all []addrbook.Entry) []wellknown.Port {
	needs := slices.Clone(member.Listening)
	for _, entry := range all {
		if entry.IsServer() {
			needs = append(needs, wellknown.Own(entry.Port)...)
		}
	}
	return needs
}

// Redirects reports whether a member answers on addresses that a Service's status leaves out.
func Redirects(member addrbook.Entry, addons cluster.Addons) bool {
	return member.Capabilities.Has(cluster.RedirectsLoadBalancers) && !member.IPVS && addons.On(cluster.KubeProxy)
}

// candidates takes settings with the present add-ons and frontend.
func candidates(nodes []*core.Node, entries []addrbook.Entry, settings cluster.Settings) (found []Node) {
	limited := slices.ContainsFunc(nodes, IsChosen)
	servers := slices.DeleteFunc(slices.Clone(entries), func(e addrbook.Entry) bool { return !e.IsServer() })
	// kube-proxy captures a LoadBalancer's address on every node, and a node is believed about its own.
	notForAgents := settings.Ranges()
	for _, server := range servers {
		for _, addr := range slices.Concat(server.Addresses, settings.Frontend.Floating(server.Front.Subnets)) {
			notForAgents = append(notForAgents, wellknown.Single(addr))
		}
	}
	for _, n := range nodes {
		// A kubelet that restarts after a move is briefly not ready, and its node serves all the while.
		heard := slices.ContainsFunc(n.Status.Conditions, func(c core.NodeCondition) bool { return c.Type == core.NodeReady && c.Status != core.ConditionUnknown })
		i := slices.IndexFunc(entries, func(p addrbook.Entry) bool { return p.Name == n.Name })
		if !heard || i < 0 || !MayServe(n, limited) {
			continue
		}
		barred := notForAgents
		if entries[i].IsServer() {
			barred = settings.Ranges()
		}
		node := describe(n, entries[i], settings, barred)
		node.Needs = Needs(entries[i], servers)
		found = append(found, node)
	}
	return found
}

// describe chooses the addresses that Services show for a node.
func describe(n *core.Node, member addrbook.Entry, settings cluster.Settings, barred []netip.Prefix) Node {
	exposure := settings.Frontend.Exposure
	usable := func(addrs []netip.Addr) []netip.Addr {
		return slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool {
			return !exposure.Admits(addr, addrs) || slices.ContainsFunc(barred, func(r netip.Prefix) bool { return r.Contains(addr) })
		})
	}
	external, internal := usable(addressesOf(n, core.NodeExternalIP)), usable(addressesOf(n, core.NodeInternalIP))
	if exposure.Scope == cluster.InRanges && len(internal) == 0 {
		internal = usable(member.Addresses)
	}
	node := Node{Name: n.Name, Addrs: external}
	for _, addr := range internal {
		switch {
		// An external address is often NAT, behind which packets arrive at the internal one.
		case !Redirects(member, settings.Addons):
			node.Addrs = append(node.Addrs, addr)
		case wellknown.FamilyOf(addr).Pick(external).IsValid():
		case wellknown.FamilyOf(addr).Has(member.Probe.NAT) && !member.OnVPN:
			node.Private = append(node.Private, addr)
		default:
			node.Addrs = append(node.Addrs, addr)
		}
	}
	return node
}

func addressesOf(n *core.Node, kind core.NodeAddressType) (addrs []netip.Addr) {
	for _, a := range n.Status.Addresses {
		if addr, err := netip.ParseAddr(a.Address); err == nil && a.Type == kind {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// floatingOf gathers what members say. present are those that are up.
func floatingOf(frontend cluster.Frontend, all, present []addrbook.Entry) Floating {
	f := Floating{Allowed: frontend.FloatsServices(), HasPool: len(frontend.Pool) > 0, Pool: resolvePool(frontend.Pool, present)}
	for _, e := range all {
		f.Shared = append(f.Shared, e.Addresses...)
		f.Shared = append(f.Shared, e.External...)
		if e.IsServer() {
			f.Shared = append(f.Shared, frontend.Floating(e.Front.Subnets)...)
		}
	}
	for _, e := range present {
		f.Held = append(f.Held, e.Front.Holds...)
		f.Taken = append(f.Taken, e.Front.Taken...)
	}
	f.Taken = slices.DeleteFunc(f.Taken, func(addr netip.Addr) bool { return slices.Contains(f.Held, addr) })
	return f
}

// resolvePool returns the pool's addresses. Host parts are those of the subnet that most nodes are on.
func resolvePool(pool []cluster.LANRange, present []addrbook.Entry) (addrs []netip.Addr) {
	var known []netip.Prefix
	for _, e := range present {
		known = append(known, e.Front.Subnets...)
	}
	commonest := commonestSubnets(present)
	for _, r := range pool {
		for _, member := range r.Each() {
			if addr, fixed := member.Fixed(); fixed {
				isEdge := func(subnet netip.Prefix) bool { return subnet.Contains(addr) && !cluster.IsHostIn(addr, subnet) }
				if !slices.ContainsFunc(known, isEdge) {
					addrs = append(addrs, addr)
				}
				continue
			}
			for _, subnet := range commonest {
				if addr, fits := member.In(subnet); fits {
					addrs = append(addrs, addr)
				}
			}
		}
	}
	return addrs
}

// commonestSubnets returns, in each family, the main subnets that most of the nodes which run pods have.
func commonestSubnets(members []addrbook.Entry) (subnets []netip.Prefix) {
	for _, family := range []wellknown.Family{wellknown.IPv4, wellknown.IPv6} {
		counts, most := map[netip.Prefix]int{}, 0
		for _, e := range members {
			if main := family.PickRange(e.Front.Subnets); main.IsValid() && e.Node != nil {
				counts[main]++
				most = max(most, counts[main])
			}
		}
		maps.DeleteFunc(counts, func(_ netip.Prefix, count int) bool { return count < most })
		subnets = append(subnets, slices.SortedFunc(maps.Keys(counts), netip.Prefix.Compare)...)
	}
	return subnets
}
