package netpol

import (
	"net/netip"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/labels"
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
		{in + "ingress: [{from: [{podSelector: {matchLabels: {app: db}}}]}]", "ip6 saddr { fd00:1::2 } return", "10.42.1.3"},
		{in + "ingress: [{from: [{namespaceSelector: {matchLabels: {team: b}}}]}]", "ip saddr { 10.42.1.3 } return", "10.42.1.2"},
		{in + "ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8, except: [10.1.0.0/16]}}], ports: [{port: 10, endPort: 20, protocol: UDP}]}]", "ip saddr 10.0.0.0/8 ip saddr != 10.1.0.0/16 udp dport 10-20 return", "tcp"},
		{in + "ingress: [{from: [{ipBlock: {cidr: 10.0.0.0/8, except: [nonsense]}}]}]", "drop", "10.0.0.0/8"},
		{in + "ingress: [{ports: [{port: http}]}]", "ip daddr { 10.42.0.2 } tcp dport 80 return", "81"},
		{out + "egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8}}], ports: [{port: http}]}]", "ip daddr 10.0.0.0/8 ip daddr { 10.42.1.2 } tcp dport 81 return", "10.0.0.0/8 ip6"},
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
