package netpol

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"

	"rove/internal/cluster"
)

func TestCompile(t *testing.T) {
	addrs := func(v4, v6 string) []netip.Addr {
		return []netip.Addr{netip.MustParseAddr(v4), netip.MustParseAddr(v6)}
	}
	w := World{
		Namespaces: map[string]labels.Set{"a": {"team": "a"}, "b": {"team": "b"}, "kube-system": {"team": "system"}},
		Fixtures:   Fixtures(cluster.Settings{}.WithDefaults()), Ranges: []netip.Prefix{netip.MustParsePrefix("10.42.0.0/24")},
		Pods: []Pod{
			{"a", labels.Set{"app": "web"}, addrs("10.42.0.2", "fd00::2"), []core.ContainerPort{{Name: "http", ContainerPort: 80}}, true},
			{"a", labels.Set{"app": "db"}, addrs("10.42.1.2", "fd00:1::2"), []core.ContainerPort{{Name: "http", ContainerPort: 81}}, false},
			{"b", labels.Set{"app": "db"}, addrs("10.42.1.3", "fd00:1::3"), nil, false},
		},
	}
	const in, out = "policyTypes: [Ingress]\n", "policyTypes: [Egress]\n"
	const dns, api = "ip daddr 192.0.0.42 udp dport 6453 ", "ip daddr 192.0.0.42 tcp dport 6444 "
	for _, row := range []struct{ spec, has, lacks string }{
		{in + "podSelector: {matchLabels: {app: db}}", "delete table", "chain"},
		{in, "ip daddr vmap { 10.42.0.2 : goto Ingress0 }\nadd rule inet rove-policy Ingress ip daddr 10.42.0.0/24 drop", "Egress"},
		{in + "ingress: [{from: [{podSelector: {matchLabels: {app: db}}}]}]", "ip6 daddr fd00::2 ip6 saddr fd00:1::2 return", "10.42.1.3"},
		{in + "ingress: [{from: [{namespaceSelector: {matchLabels: {team: b}}}]}]", "ip saddr 10.42.1.3 return", "10.42.1.2"},
		{in + "ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}], ports: [{port: 10, endPort: 20, protocol: UDP}]}]", "ip saddr 10.0.0.0/8 ip saddr != 10.1.0.0/16 udp dport 10-20 return", "tcp"},
		{in + "ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8, except: [nonsense]}}]}]", "drop", "10.0.0.0/8"},
		{in + "ingress: [{ports: [{port: http}]}]", "ip daddr 10.42.0.2 tcp dport 80 return", "81"},
		{out + "egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8}}], ports: [{port: http}]}]", "ip daddr 10.0.0.0/8 ip daddr 10.42.1.2 tcp dport 81 return", "10.0.0.0/8 ip6"},
		{in, `iifname "rove0" ip6 daddr fe80::/10 drop`, "saddr fe80"},
		{out, `iifname "rove0" ip6 saddr fe80::/10 drop`, "daddr fe80"},
		{out, dns + "drop", "6453 return"},
		{out + "egress: [{to: [{namespaceSelector: {}, podSelector: {matchLabels: {k8s-app: kube-dns}}}], ports: [{port: 53, protocol: UDP}]}]", dns + "return", "tcp dport 6453 return"},
		{out + "egress: [{to: [{namespaceSelector: {}}]}]", dns + "return", api + "return"},
		{out + "egress: [{ports: [{port: 443}]}]", api + "return", dns + "return"},
		{out + "egress: [{to: [{ipBlock: {cidr: 0.0.0.0/0, except: [10.0.0.0/8]}}]}]", api + "drop", dns + "return"},
	} {
		p := &networking.NetworkPolicy{}
		p.Namespace = "a"
		if yaml.UnmarshalStrict([]byte(row.spec), &p.Spec) != nil {
			t.Fatalf("cannot read %s", row.spec)
		}
		w.Policies = []*networking.NetworkPolicy{p}
		if got := Compile(w).String(); !strings.Contains(got, row.has) || strings.Contains(got, row.lacks) {
			t.Errorf("%s\nwant %q and no %q in:\n%s", row.spec, row.has, row.lacks, got)
		}
	}
}

// crowded returns a node whose pods are each selected by every policy, and are its peers.
func crowded(pods, policies int) World {
	var w World
	for i := range pods {
		w.Pods = append(w.Pods, Pod{Namespace: "a", Local: true, Addrs: []netip.Addr{netip.AddrFrom4([4]byte{10, 42, 0, byte(i)})}})
	}
	for i := range policies {
		w.Policies = append(w.Policies, &networking.NetworkPolicy{ObjectMeta: meta.ObjectMeta{Namespace: "a"}, Spec: networking.NetworkPolicySpec{
			PolicyTypes: []networking.PolicyType{networking.PolicyTypeIngress},
			Ingress: []networking.NetworkPolicyIngressRule{{
				From:  []networking.NetworkPolicyPeer{{PodSelector: &meta.LabelSelector{}}},
				Ports: []networking.NetworkPolicyPort{{Port: new(intstr.FromInt(1000 + i))}},
			}},
		}})
	}
	return w
}

func TestTableGrowsWithTheSumOfPodsAndPolicies(t *testing.T) {
	for _, size := range []struct{ pods, policies int }{{20, 50}, {20, 500}, {110, 500}} {
		script := Compile(crowded(size.pods, size.policies)).String()
		if lines := strings.Count(script, "\n"); lines > 2*size.pods+size.policies+25 {
			t.Errorf("%+v take %d lines", size, lines)
		}
		if sets := strings.Count(script, "add set"); sets != 1 || strings.Contains(script, "addr {") {
			t.Errorf("%+v take %d named sets, or some without a name", size, sets)
		}
	}
}

func TestServicesOfIPVSAreNoWayRound(t *testing.T) {
	w := crowded(1, 1)
	if got := Compile(w).String(); strings.Contains(got, "output") {
		t.Errorf("without IPVS:\n%s", got)
	}
	w.IPVS = true
	got := Compile(w).String()
	for _, want := range []string{"hook input priority 110", "output fib saddr type local accept", "output jump Ingress", "forward jump Ingress"} {
		if !strings.Contains(got, want) {
			t.Errorf("want %q in:\n%s", want, got)
		}
	}
}

func BenchmarkCompile(b *testing.B) {
	for _, policies := range []int{50, 500} {
		b.Run(fmt.Sprint(policies), func(b *testing.B) {
			w := crowded(20, policies)
			for b.Loop() {
				_ = Compile(w).String()
			}
		})
	}
}
