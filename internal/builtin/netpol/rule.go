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
	peers     []networking.NetworkPolicyPeer
	ports     []networking.NetworkPolicyPort
}

// rulesFor returns what is allowed to a pod, and whether everything else is forbidden.
func (w World) rulesFor(pod Pod, d direction) (rules []rule, isolated bool) {
	for _, p := range w.Policies {
		if p.Namespace != pod.Namespace || !slices.Contains(p.Spec.PolicyTypes, d.kind) || !matches(&p.Spec.PodSelector, pod.Labels) {
			continue
		}
		isolated = true
		if d == ingress {
			for _, r := range p.Spec.Ingress {
				rules = append(rules, rule{p.Namespace, r.From, r.Ports})
			}
			continue
		}
		for _, r := range p.Spec.Egress {
			rules = append(rules, rule{p.Namespace, r.To, r.Ports})
		}
	}
	return rules, isolated
}

func matches(selector *meta.LabelSelector, set labels.Set) bool {
	parsed, err := meta.LabelSelectorAsSelector(selector)
	return err == nil && parsed.Matches(set)
}

// selects reports whether one of the rule's selectors takes in a pod.
func (w World) selects(r rule, pod Pod) bool {
	return slices.ContainsFunc(r.peers, func(peer networking.NetworkPolicyPeer) bool {
		if peer.NamespaceSelector == nil {
			return peer.PodSelector != nil && pod.Namespace == r.namespace && matches(peer.PodSelector, pod.Labels)
		}
		namespace, known := w.Namespaces[pod.Namespace]
		return known && matches(peer.NamespaceSelector, namespace) && (peer.PodSelector == nil || matches(peer.PodSelector, pod.Labels))
	})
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
	return len(r.peers) == 0 || f.Labels != nil && w.selects(r, f.Pod) || slices.ContainsFunc(r.blocks(), func(b block) bool {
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
