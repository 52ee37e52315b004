package servicelb

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	core "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/kube"
)

// floats is the type of the condition whose message lists the addresses that a Service has to itself. Nodes take them
// from there. Status shows one only once a node has it, since kube-proxy captures whatever status shows.
const floats = "rove/FloatingAddress"

// noHolder is the reason that every such Service has for its first second or two.
const noHolder = "NoHolder"

// Floating is all that the addresses of Services' own depend on.
type Floating struct {
	// Allowed is false in a cluster that ignores loadBalancerIP.
	Allowed bool
	// HasPool is true even while Pool is empty, as between two DHCP leases.
	HasPool bool
	Pool    []netip.Addr
	// Shared are the nodes' addresses and the API's floating ones, on which LoadBalancers share the ports.
	Shared []netip.Addr
	// Held are on some node, and Taken on another machine.
	Held, Taken []netip.Addr
}

// FloatingAddresses returns those that a Service has been given.
func FloatingAddresses(s *core.Service) (addrs []netip.Addr) {
	if c := apimeta.FindStatusCondition(s.Status.Conditions, floats); c != nil && ours(s) {
		for text := range strings.SplitSeq(c.Message, ",") {
			if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
				addrs = append(addrs, addr)
			}
		}
	}
	return addrs
}

// StatusAddresses returns those that a Service's status shows.
func StatusAddresses(s *core.Service) (addrs []netip.Addr) {
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		if addr, err := netip.ParseAddr(ingress.IP); err == nil && addr.Zone() == "" {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

func hasFamily(s *core.Service, addr netip.Addr) bool {
	return slices.Contains(s.Spec.IPFamilies, core.IPFamily(wellknown.FamilyOf(addr).String()))
}

// wants reports whether a Service is to have an address of its own.
func (f Floating) wants(s *core.Service) bool {
	if !f.Allowed || !ours(s) {
		return false
	}
	if s.Spec.LoadBalancerIP != "" {
		asked, _ := netip.ParseAddr(s.Spec.LoadBalancerIP)
		return !slices.Contains(f.Shared, asked)
	}
	return f.HasPool && (len(f.Pool) == 0 || slices.ContainsFunc(f.Pool, func(addr netip.Addr) bool { return hasFamily(s, addr) }))
}

// allotment hands addresses out.
type allotment struct {
	Floating
	users map[netip.Addr][]*core.Service
	given map[string][]netip.Addr
	// refusals are by Service.
	refusals map[string]Outcome
}

// assign returns an outcome for each Service that is to have addresses of its own. Those that have one keep it, then
// those that ask for one get it, and then the rest are given what is left.
func (f Floating) assign(all []*core.Service) map[string]Outcome {
	a := allotment{f, map[netip.Addr][]*core.Service{}, map[string][]netip.Addr{}, map[string]Outcome{}}
	services := slices.DeleteFunc(slices.Clone(all), func(s *core.Service) bool { return !f.wants(s) })
	slices.SortStableFunc(services, func(a, b *core.Service) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	for _, pass := range []func(*core.Service){a.keep, a.grant, a.follow, a.fill} {
		for _, s := range services {
			if _, refused := a.refusals[kube.Key(s)]; !refused {
				pass(s)
			}
		}
	}
	outcomes := a.refusals
	for _, s := range services {
		if _, refused := outcomes[kube.Key(s)]; !refused {
			outcomes[kube.Key(s)] = f.outcome(s, a.given[kube.Key(s)])
		}
	}
	return outcomes
}

func (a allotment) give(s *core.Service, addr netip.Addr) {
	a.users[addr] = append(a.users[addr], s)
	a.given[kube.Key(s)] = append(a.given[kube.Key(s)], addr)
}

// lacks reports whether a Service could use addr, and has none in its family yet.
func (a allotment) lacks(s *core.Service, addr netip.Addr) bool {
	return hasFamily(s, addr) && !wellknown.FamilyOf(addr).Pick(a.given[kube.Key(s)]).IsValid()
}

func (a allotment) isFree(addr netip.Addr) bool {
	return len(a.users[addr]) == 0 && !slices.Contains(a.Shared, addr) && !slices.Contains(a.Taken, addr)
}

func (a allotment) keep(s *core.Service) {
	asked, _ := netip.ParseAddr(s.Spec.LoadBalancerIP)
	for _, addr := range FloatingAddresses(s) {
		switch {
		case wellknown.FamilyOf(addr).Has(asked):
			if addr == asked && a.objection(s, addr).Reason == "" {
				a.give(s, addr)
			}
		case a.HasPool && (len(a.Pool) == 0 || slices.Contains(a.Pool, addr)) && a.lacks(s, addr) && a.mayKeep(s, addr):
			a.give(s, addr)
		}
	}
}

// mayKeep lets a Service keep an address from the pool that a later one has asked to share.
func (a allotment) mayKeep(s *core.Service, addr netip.Addr) bool {
	return a.rival(s, addr) == nil && !slices.Contains(a.Shared, addr) && !slices.Contains(a.Taken, addr)
}

func (a allotment) grant(s *core.Service) {
	asked, _ := netip.ParseAddr(s.Spec.LoadBalancerIP)
	if s.Spec.LoadBalancerIP == "" || slices.Contains(a.given[kube.Key(s)], asked) {
		return
	}
	if o := a.objection(s, asked); o.Reason != "" {
		a.refusals[kube.Key(s)] = o
		return
	}
	a.give(s, asked)
}

// objection is zero if a Service may have the address that it asks for.
func (a allotment) objection(s *core.Service, asked netip.Addr) Outcome {
	switch rival := a.rival(s, asked); {
	case !asked.IsGlobalUnicast() || asked.Is4In6() || asked.Zone() != "" || !hasFamily(s, asked):
		return Outcome{Reason: "BadAddress", Message: fmt.Sprintf("loadBalancerIP %q is no address in the Service's family: correct it, or leave it out", s.Spec.LoadBalancerIP)}
	case len(a.Pool) > 0 && !slices.Contains(a.Pool, asked):
		return Outcome{Reason: "BadAddress", Message: fmt.Sprintf("loadBalancerIP %s is not in load-balancer-pool: choose one that is, or leave it out", asked)}
	case rival != nil:
		return Outcome{Reason: "AddressConflict", Message: fmt.Sprintf("The Service %s has %s, which can be shared only in one namespace, on different ports", kube.Key(rival), asked)}
	}
	return Outcome{}
}

// rival returns a Service that has addr, and cannot share it with s.
func (a allotment) rival(s *core.Service, addr netip.Addr) *core.Service {
	for _, user := range a.users[addr] {
		clash := slices.ContainsFunc(portsOf(user), func(p wellknown.Port) bool { return slices.Contains(portsOf(s), p) })
		if clash || user.Namespace != s.Namespace {
			return user
		}
	}
	return nil
}

// follow gives a Service the address that it had in the former subnet, as far as its last byte goes.
func (a allotment) follow(s *core.Service) {
	lastByte := func(addr netip.Addr) byte { return addr.As16()[15] }
	for _, former := range FloatingAddresses(s) {
		for _, addr := range a.Pool {
			if addr.Is4() == former.Is4() && lastByte(addr) == lastByte(former) && a.lacks(s, addr) && a.isFree(addr) {
				a.give(s, addr)
			}
		}
	}
}

func (a allotment) fill(s *core.Service) {
	for _, addr := range a.Pool {
		if a.lacks(s, addr) && a.isFree(addr) {
			a.give(s, addr)
		}
	}
}

func (f Floating) outcome(s *core.Service, given []netip.Addr) Outcome {
	if len(given) == 0 {
		return Outcome{Reason: "PoolExhausted", Message: "load-balancer-pool has no free address on the nodes' LAN: widen it, or delete a LoadBalancer"}
	}
	slices.SortFunc(given, netip.Addr.Compare)
	o := Outcome{Floating: given, Reason: noHolder, Message: fmt.Sprintf(
		"Waiting for a node to take %s: it has to be on that LAN and, with externalTrafficPolicy Local, to have a ready pod", cluster.Commas(given))}
	for _, addr := range given {
		switch {
		case slices.Contains(f.Held, addr):
			o.Addrs = append(o.Addrs, addr)
		case slices.Contains(f.Taken, addr):
			o.Reason, o.Message = "AddressTaken", fmt.Sprintf("Another machine has %s: choose another loadBalancerIP, or move that machine", addr)
		case slices.Contains(StatusAddresses(s), addr): // it is on its way from one node to another
			o.Addrs = append(o.Addrs, addr)
		}
	}
	if len(o.Addrs) > 0 {
		o.Reason, o.Message = "Served", fmt.Sprintf("The floating address %s serves %s", cluster.Commas(o.Addrs), portsOf(s))
	}
	return o
}
