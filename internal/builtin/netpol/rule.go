package netpol

import (
	"net/netip"
	"slices"

	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"rove/internal/base/wellknown"
)

// rule is an ingress or an egress rule. No peers, or no ports, means all.
type rule struct {
	namespace string
	// pods are those on this node that its policy selects.
	pods  []Pod
	peers []networking.NetworkPolicyPeer
	ports []networking.NetworkPolicyPort
}

// rulesFor returns what is allowed to some pods of a namespace, and those to which everything else is forbidden.
func (w World) rulesFor(namespace string, pods []Pod, d direction) (rules []rule, isolated []Pod) {
	taken := make([]bool, len(pods))
	for _, p := range w.Policies {
		if p.Namespace != namespace || !slices.Contains(p.Spec.PolicyTypes, d.kind) {
			continue
		}
		selector := parse(&p.Spec.PodSelector)
		var selected []Pod
		for i, pod := range pods {
			if selector.Matches(pod.Labels) {
				selected = append(selected, pod)
				taken[i] = true
			}
		}
		if selected != nil {
			rules = append(rules, rulesOf(p, selected, d)...)
		}
	}
	for i, pod := range pods {
		if taken[i] {
			isolated = append(isolated, pod)
		}
	}
	return rules, isolated
}

func rulesOf(p *networking.NetworkPolicy, selected []Pod, d direction) (rules []rule) {
	if d == ingress {
		for _, r := range p.Spec.Ingress {
			rules = append(rules, rule{p.Namespace, selected, r.From, r.Ports})
		}
		return rules
	}
	for _, r := range p.Spec.Egress {
		rules = append(rules, rule{p.Namespace, selected, r.To, r.Ports})
	}
	return rules
}

// parse returns a selector that matches nothing for one that is absent, or cannot be read.
func parse(selector *meta.LabelSelector) labels.Selector {
	parsed, err := meta.LabelSelectorAsSelector(selector)
	if err != nil {
		return labels.Nothing()
	}
	return parsed
}

// peersAmong returns the pods that the rule's selectors take in, each once for every selector that does.
func (w World) peersAmong(pods []Pod, r rule) (selected []Pod) {
	for _, peer := range r.peers {
		byPod, byNamespace := parse(peer.PodSelector), parse(peer.NamespaceSelector)
		if peer.PodSelector == nil && peer.NamespaceSelector != nil {
			byPod = labels.Everything()
		}
		for _, pod := range pods {
			inScope := pod.Namespace == r.namespace
			if peer.NamespaceSelector != nil {
				namespace, known := w.Namespaces[pod.Namespace]
				inScope = known && byNamespace.Matches(namespace)
			}
			if inScope && byPod.Matches(pod.Labels) {
				selected = append(selected, pod)
			}
		}
	}
	return selected
}

type block struct {
	all    netip.Prefix
	except []netip.Prefix
}

func (b block) contains(addr netip.Addr) bool {
	return b.all.Contains(addr) && !slices.ContainsFunc(b.except, func(e netip.Prefix) bool { return e.Contains(addr) })
}

// blocks returns the rule's ipBlocks. One that cannot be read whole allows nothing.
func (r rule) blocks() (blocks []block) {
	for _, peer := range r.peers {
		if peer.IPBlock == nil {
			continue
		}
		var ranges []netip.Prefix
		for _, text := range append([]string{peer.IPBlock.CIDR}, peer.IPBlock.Except...) {
			if parsed, err := netip.ParsePrefix(text); err == nil && (ranges == nil || ranges[0].Overlaps(parsed)) {
				ranges = append(ranges, parsed.Masked())
			}
		}
		if len(ranges) == 1+len(peer.IPBlock.Except) {
			blocks = append(blocks, block{ranges[0], ranges[1:]})
		}
	}
	return blocks
}

// reaches reports whether a rule's peers take in a fixture. A wide block has to hold the Service's address:
// "everywhere but the cluster" must not open it just because the node-local address lies elsewhere.
func (w World) reaches(r rule, f Fixture) bool {
	return len(r.peers) == 0 || f.Labels != nil && w.peersAmong([]Pod{f.Pod}, r) != nil || slices.ContainsFunc(r.blocks(), func(b block) bool {
		return slices.ContainsFunc(f.Addrs, b.contains) || b.all.IsSingleIP() && wellknown.IsNodeLocal(b.all.Addr())
	})
}

// opens reports whether a rule's ports take in one of a fixture's.
func (r rule) opens(f Fixture, protocol core.Protocol) bool {
	return slices.ContainsFunc(f.Ports, func(declared core.ContainerPort) bool {
		return declared.Protocol == protocol && (len(r.ports) == 0 || slices.ContainsFunc(r.ports, func(port networking.NetworkPolicyPort) bool {
			switch {
			case protocolOf(port) != protocol:
				return false
			case port.Port == nil:
				return true
			case port.Port.Type == intstr.String:
				return port.Port.StrVal == declared.Name
			}
			first, last := span(port)
			return first <= declared.ContainerPort && declared.ContainerPort <= last || first == f.Target
		}))
	})
}

func protocolOf(port networking.NetworkPolicyPort) core.Protocol {
	if port.Protocol == nil {
		return core.ProtocolTCP
	}
	return *port.Protocol
}

func span(port networking.NetworkPolicyPort) (first, last int32) {
	if port.EndPort != nil {
		return port.Port.IntVal, *port.EndPort
	}
	return port.Port.IntVal, port.Port.IntVal
}
