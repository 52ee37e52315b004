// Package servicelb gives LoadBalancer Services the nodes' own addresses. kube-proxy then does the rest.
package servicelb

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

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
	// Needs are the ports of the host's own.
	Needs []wellknown.Port
}

// Outcome is a Service's addresses, or why it has none.
type Outcome struct {
	Addrs           []netip.Addr
	Reason, Message string
}

// World is all that outcomes depend on.
type World struct {
	Services []*core.Service
	Nodes    []Node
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
	outcomes := map[string]Outcome{}
	for _, s := range slices.SortedStableFunc(slices.Values(w.Services), seniority) {
		if !ours(s) {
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
		if c := apimeta.FindStatusCondition(s.Status.Conditions, served); c != nil && c.Message == serving(s) {
			return 0
		}
		return 1
	}
	return cmp.Or(cmp.Compare(rank(a), rank(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time))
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
	for _, node := range w.Nodes {
		if s.Spec.ExternalTrafficPolicy == core.ServiceExternalTrafficPolicyLocal && !slices.Contains(w.Hosts[kube.Key(s)], node.Name) {
			continue
		}
		if i := slices.IndexFunc(node.Needs, func(p wellknown.Port) bool { return slices.Contains(portsOf(s), p) }); i >= 0 {
			o.Reason, o.Message = hostNeedsPort, fmt.Sprintf("The host %s needs port %s itself: choose another", node.Name, node.Needs[i])
			continue
		}
		for _, addr := range node.Addrs {
			if slices.Contains(s.Spec.IPFamilies, core.IPFamily(wellknown.FamilyOf(addr).String())) && !wellknown.IsNodeLocal(addr) && !slices.Contains(o.Addrs, addr) {
				o.Addrs = append(o.Addrs, addr)
			}
		}
	}
	if len(o.Addrs) > 0 {
		o.Reason, o.Message = "Served", serving(s)
	}
	return o
}
