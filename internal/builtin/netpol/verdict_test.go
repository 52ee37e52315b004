package netpol

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"rove/internal/host/nft"
)

// packet opens a TCP connection.
type packet struct {
	from, to Pod
	// family is an index into the pods' addresses.
	family int
	port   int32
}

func (p packet) addr(field string) netip.Addr {
	if field == "saddr" {
		return p.from.Addrs[p.family]
	}
	return p.to.Addrs[p.family]
}

// passes runs a packet through a chain, as the kernel would.
func passes(table nft.Table, chain string, p packet) bool {
	i := slices.IndexFunc(table.Chains, func(c *nft.Chain) bool { return c.Name == chain })
	if i < 0 {
		return true
	}
	for _, rule := range table.Chains[i].Rules {
		switch verdict := judge(table, strings.Fields(rule), p); verdict {
		case "":
		case "return", "drop":
			return verdict == "return"
		default:
			return passes(table, verdict, p)
		}
	}
	return true
}

// judge returns a rule's verdict, or the chain that it goes to, or nothing if the packet does not match.
func judge(table nft.Table, words []string, p packet) string {
	for ; len(words) > 1; words = words[3:] {
		layer, field, value := words[0], words[1], words[2]
		switch {
		case layer == "tcp" && value == fmt.Sprint(p.port):
		case layer != families[p.family].Nft():
			return ""
		case value == "vmap":
			_, entry, _ := strings.Cut(strings.Join(words, " "), fmt.Sprint(" ", p.addr(field), " : "))
			verdict, _, _ := strings.Cut(strings.TrimPrefix(entry, "goto "), " ")
			return verdict
		case value != p.addr(field).String() && !slices.ContainsFunc(table.Sets, func(s nft.Set) bool { return "@"+s.Name == value && slices.Contains(s.Addrs, p.addr(field)) }):
			return ""
		}
	}
	return words[0]
}

// allowed is what Kubernetes specifies for the pod own, whose peer is far.
func allowed(w World, kind networking.PolicyType, own, far Pod, p packet) bool {
	selects := func(s *meta.LabelSelector, set labels.Set) bool {
		return s == nil || labels.SelectorFromSet(s.MatchLabels).Matches(set)
	}
	isPeer := func(peer networking.NetworkPolicyPeer) bool {
		return (peer.NamespaceSelector != nil || far.Namespace == own.Namespace) && selects(peer.NamespaceSelector, w.Namespaces[far.Namespace]) && selects(peer.PodSelector, far.Labels)
	}
	isPort := func(port networking.NetworkPolicyPort) bool {
		return port.Port.IntVal == p.port || port.Port.Type == intstr.String && p.to.Ports[0].ContainerPort == p.port
	}
	isolated := false
	for _, policy := range w.Policies {
		if policy.Namespace != own.Namespace || policy.Spec.PolicyTypes[0] != kind || !selects(&policy.Spec.PodSelector, own.Labels) {
			continue
		}
		isolated = true
		for _, r := range policy.Spec.Ingress { // whose egress rules are the same
			if (r.From == nil || slices.ContainsFunc(r.From, isPeer)) && (r.Ports == nil || slices.ContainsFunc(r.Ports, isPort)) {
				return true
			}
		}
	}
	return !isolated || own.Addrs[0] == far.Addrs[0]
}

func randomWorld(r *rand.Rand) World {
	pick := func() string { return []string{"a", "b"}[r.IntN(2)] }
	selector := func() *meta.LabelSelector {
		return &meta.LabelSelector{MatchLabels: []labels.Set{nil, {"x": pick()}, {"y": pick()}}[r.IntN(3)]}
	}
	w := World{Namespaces: map[string]labels.Set{"a": {"x": "a", "y": "a"}, "b": {"x": "b", "y": "a"}}}
	for i := range 10 {
		w.Pods = append(w.Pods, Pod{
			Namespace: pick(), Labels: labels.Set{"x": pick(), "y": pick()}, Local: i < 7,
			Addrs: []netip.Addr{netip.MustParseAddr(fmt.Sprint("10.42.0.", i)), netip.MustParseAddr(fmt.Sprint("fd00::", i))},
			Ports: []core.ContainerPort{{Name: "http", ContainerPort: 80 + r.Int32N(2)}},
		})
	}
	for range 1 + r.IntN(6) {
		p := &networking.NetworkPolicy{Spec: networking.NetworkPolicySpec{PodSelector: *selector()}}
		p.Namespace = pick()
		p.Spec.PolicyTypes = append(p.Spec.PolicyTypes, []direction{ingress, egress}[r.IntN(2)].kind)
		for range r.IntN(3) {
			var in networking.NetworkPolicyIngressRule
			for range r.IntN(3) {
				peers := []networking.NetworkPolicyPeer{{PodSelector: selector()}, {NamespaceSelector: selector()}, {PodSelector: selector(), NamespaceSelector: selector()}}
				in.From = append(in.From, peers[r.IntN(3)])
			}
			for range r.IntN(3) {
				in.Ports = append(in.Ports, networking.NetworkPolicyPort{Port: new(intstr.Parse([]string{"80", "82", "http"}[r.IntN(3)]))})
			}
			p.Spec.Ingress = append(p.Spec.Ingress, in)
			p.Spec.Egress = append(p.Spec.Egress, networking.NetworkPolicyEgressRule{To: in.From, Ports: in.Ports})
		}
		w.Policies = append(w.Policies, p)
	}
	return w
}

// Pods share chains and sets, and none may gain or lose by another's policies.
func TestRulesAllowExactlyWhatPoliciesDo(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		w := randomWorld(r)
		table := Compile(w)
		for range 300 {
			p := packet{w.Pods[r.IntN(len(w.Pods))], w.Pods[r.IntN(len(w.Pods))], r.IntN(2), 80 + r.Int32N(3)}
			for d, want := range map[direction]bool{
				ingress: !p.to.Local || allowed(w, ingress.kind, p.to, p.from, p),
				egress:  !p.from.Local || allowed(w, egress.kind, p.from, p.to, p),
			} {
				if passes(table, string(d.kind), p) != want {
					t.Fatalf("seed %d: %s of %+v should pass: %t\n%v\n%s", seed, d.kind, p, want, w.Policies, table)
				}
			}
		}
	}
}
