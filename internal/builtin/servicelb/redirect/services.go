// Package redirect is each node's part in LoadBalancers and NodePorts: which of its addresses answer for them, and which
// floating addresses it could hold.
package redirect

import (
	"net/netip"
	"slices"

	core "k8s.io/api/core/v1"

	"rove/internal/base/wellknown"
	"rove/internal/builtin/servicelb"
	"rove/internal/kube"
)

// Known is what a node needs to know of the cluster's Services.
type Known struct {
	// Shared are the LoadBalancers on the nodes' addresses that this node may serve.
	Shared    []Shared         `json:"shared,omitempty"`
	Floating  []Floating       `json:"floating,omitempty"`
	NodePorts []wellknown.Port `json:"nodePorts,omitempty"`
}

// Shared is a LoadBalancer on the nodes' addresses.
type Shared struct {
	Ports []wellknown.Port `json:"ports"`
	// Targets has an address that kube-proxy knows it by, for each family.
	Targets []netip.Addr `json:"targets"`
	// Elsewhere means that only other nodes take its traffic from outside.
	Elsewhere bool `json:"elsewhere,omitempty"`
}

// Floating is an address that one or more LoadBalancers have to themselves.
type Floating struct {
	Addr netip.Addr `json:"address"`
	// Serves is whether this node could serve them all.
	Serves bool `json:"serves,omitempty"`
}

// Objects are what Known is derived from.
type Objects struct {
	Node string
	// Own are the Node's addresses.
	Own []netip.Addr
	// MayServe is whether its labels let it serve LoadBalancers.
	MayServe bool
	Services []*core.Service
	// Hosts is as in servicelb.World, for the Services that NeedsHosts.
	Hosts map[string][]string
}

// NeedsHosts reports whether it matters where a Service's pods are.
func NeedsHosts(s *core.Service) bool {
	return s.Spec.Type == core.ServiceTypeLoadBalancer && s.Spec.ExternalTrafficPolicy == core.ServiceExternalTrafficPolicyLocal
}

// Known sums the objects up.
func (o Objects) Known() (k Known) {
	for _, s := range o.Services {
		var ports []wellknown.Port
		for _, p := range s.Spec.Ports {
			ports = append(ports, wellknown.Port{Number: uint16(p.Port), Protocol: string(p.Protocol)})
			if p.NodePort != 0 {
				k.NodePorts = append(k.NodePorts, wellknown.Port{Number: uint16(p.NodePort), Protocol: string(p.Protocol)})
			}
		}
		elsewhere := NeedsHosts(s) && !slices.Contains(o.Hosts[kube.Key(s)], o.Node)
		if o.MayServe && servicelb.SharesNodes(s) {
			k.Shared = append(k.Shared, Shared{ports, o.targets(s), elsewhere})
		}
		for _, addr := range servicelb.FloatingAddresses(s) {
			k.addFloating(addr, o.MayServe && !elsewhere)
		}
	}
	return k
}

func (k *Known) addFloating(addr netip.Addr, serves bool) {
	i := slices.IndexFunc(k.Floating, func(f Floating) bool { return f.Addr == addr })
	if i < 0 {
		k.Floating = append(k.Floating, Floating{addr, serves})
		return
	}
	k.Floating[i].Serves = k.Floating[i].Serves && serves
}

// targets prefers the node's own address, which no other node's coming and going changes.
func (o Objects) targets(s *core.Service) (targets []netip.Addr) {
	shown := servicelb.StatusAddresses(s)
	own := slices.DeleteFunc(slices.Clone(shown), func(addr netip.Addr) bool { return !slices.Contains(o.Own, addr) })
	for _, addr := range append(own, shown...) {
		if !wellknown.FamilyOf(addr).Pick(targets).IsValid() {
			targets = append(targets, addr)
		}
	}
	return targets
}

// IsFloating reports whether addr is a LoadBalancer's own.
func (k Known) IsFloating(addr netip.Addr) bool {
	return slices.ContainsFunc(k.Floating, func(f Floating) bool { return f.Addr == addr })
}
