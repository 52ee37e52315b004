// Package servicelb gives LoadBalancer Services the nodes' addresses, or floating ones. kube-proxy then does the rest.
package servicelb

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"rove/internal/base/wellknown"
	"rove/internal/kube"
)

// served is the type of the condition on each Service that rove looks after.
const served = "rove/LoadBalancer"

// Node is a node that may serve LoadBalancers.
type Node struct {
	Name  string
	Addrs []netip.Addr
	// Private are behind NAT, and are shown only for a Service that has no others.
	Private []netip.Addr
	// Needs are the ports of the host's own.
	Needs []wellknown.Port
}

// Outcome is a Service's addresses, or why it has none.
type Outcome struct {
	Addrs           []netip.Addr
	Reason, Message string
	// Floating are those that it has to itself. Addrs has the ones that a node has taken.
	Floating []netip.Addr
}

// World is all that outcomes depend on.
type World struct {
	Services []*core.Service
	Nodes    []Node
	Floating Floating
	// Hosts holds, by Service, the nodes on which it has a ready endpoint.
	Hosts map[string][]string
}

func ours(s *core.Service) bool {
	return s.Spec.Type == core.ServiceTypeLoadBalancer && s.Spec.LoadBalancerClass == nil
}

// Assign returns an outcome for each of rove's Services, by namespace/name. A port stays with the Service that
// has it, and otherwise goes to the oldest.
func (w World) Assign() map[string]Outcome {
	type claim struct {
		wellknown.Port
		family core.IPFamily
	}
	holders := map[claim]string{}
	claims := func(s *core.Service, number func(core.ServicePort) int32) (all []claim) {
		for _, family := range s.Spec.IPFamilies {
			for _, p := range s.Spec.Ports {
				all = append(all, claim{wellknown.Port{Number: uint16(number(p)), Protocol: string(p.Protocol)}, family})
			}
		}
		return all
	}
	for _, s := range w.Services {
		for _, c := range claims(s, func(p core.ServicePort) int32 { return p.NodePort }) {
			holders[c] = kube.Key(s)
		}
	}
	outcomes := w.Floating.assign(w.Services)
	for _, s := range slices.SortedStableFunc(slices.Values(w.Services), seniority) {
		if !ours(s) || w.Floating.wants(s) {
			continue
		}
		key := kube.Key(s)
		wanted := claims(s, func(p core.ServicePort) int32 { return p.Port })
		if i := slices.IndexFunc(wanted, func(c claim) bool { return cmp.Or(holders[c], key) != key }); i >= 0 {
			outcomes[key] = Outcome{Reason: "PortConflict", Message: fmt.Sprintf("Port %s is taken by the Service %s: choose another", wanted[i].Port, holders[wanted[i]])}
			continue
		}
		outcomes[key] = w.place(s)
		if outcomes[key].Reason != hostNeedsPort {
			for _, c := range wanted {
				holders[c] = key
			}
		}
	}
	return outcomes
}

// seniority puts first the Services that are served as they now are, so that no edit takes a port from one.
func seniority(a, b *core.Service) int {
	rank := func(s *core.Service) int {
		if SharesNodes(s) {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
}

// SharesNodes reports whether a Service has been given its present ports on the nodes' addresses.
func SharesNodes(s *core.Service) bool {
	c := apimeta.FindStatusCondition(s.Status.Conditions, served)
	return c != nil && ours(s) && strings.HasPrefix(c.Message, serving(s))
}

func portsOf(s *core.Service) (ports []wellknown.Port) {
	for _, p := range s.Spec.Ports {
		ports = append(ports, wellknown.Port{Number: uint16(p.Port), Protocol: string(p.Protocol)})
	}
	return ports
}

func serving(s *core.Service) string { return fmt.Sprint("The nodes' addresses serve ", portsOf(s)) }

const hostNeedsPort = "HostNeedsPort"

func (w World) place(s *core.Service) Outcome {
	o := Outcome{Reason: "NoNode", Message: "No node is ready to serve it, with an address in its family"}
	var private []netip.Addr
	for _, node := range w.Nodes {
		if s.Spec.ExternalTrafficPolicy == core.ServiceExternalTrafficPolicyLocal && !slices.Contains(w.Hosts[kube.Key(s)], node.Name) {
			continue
		}
		if i := slices.IndexFunc(node.Needs, func(p wellknown.Port) bool { return slices.Contains(portsOf(s), p) }); i >= 0 {
			o.Reason, o.Message = hostNeedsPort, fmt.Sprintf("The host %s needs port %s itself: choose another", node.Name, node.Needs[i])
			continue
		}
		o.Addrs = withUsable(o.Addrs, node.Addrs, s)
		private = withUsable(private, node.Private, s)
	}
	// A node redirects its addresses to one that kube-proxy knows, so each family needs one.
	public := slices.Clone(o.Addrs)
	for _, addr := range private {
		if !wellknown.FamilyOf(addr).Pick(public).IsValid() {
			o.Addrs = append(o.Addrs, addr)
		}
	}
	if len(o.Addrs) == 0 {
		return o
	}
	o.Reason, o.Message = "Served", serving(s)
	if s.Spec.LoadBalancerIP != "" && !w.Floating.Allowed {
		o.Message += "; loadBalancerIP counts only once a server has been given service-addresses or load-balancer-pool"
	}
	return o
}

// withUsable adds those of more that a Service can have.
func withUsable(addrs, more []netip.Addr, s *core.Service) []netip.Addr {
	for _, addr := range more {
		if hasFamily(s, addr) && !wellknown.IsNodeLocal(addr) && !slices.Contains(addrs, addr) {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}
