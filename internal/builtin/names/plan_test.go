package names

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	networking "k8s.io/api/networking/v1"

	"rove/internal/base/wellknown"
	"rove/internal/builtin/servicelb/redirect"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/mdns"
)

func one(text string) []netip.Addr { return []netip.Addr{netip.MustParseAddr(text)} }

func TestAnswers(t *testing.T) {
	older, newer := time.Unix(1, 0), time.Unix(3, 0)
	web := redirect.Plan{Exposure: cluster.Exposure{Scope: cluster.AllAddresses}, Known: redirect.Known{
		Shared:   []redirect.Shared{{Ports: []wellknown.Port{{Number: 80, Protocol: "TCP"}}, Targets: one("10.9.0.1")}},
		Floating: []redirect.Floating{{Addr: netip.MustParseAddr("10.1.0.240")}},
	}}
	const server = "10.1.0.2 [n.local rove.local rove-bbbbbb.local"
	for name, c := range map[string]struct {
		edit func(*Facts)
		want string
	}{
		"a server":               {func(*Facts) {}, server + "]"},
		"an agent":               {func(f *Facts) { f.Member.Role = cluster.Agent }, "10.1.0.2 [n.local]"},
		"an agent named rove":    {func(f *Facts) { f.Member = cluster.Member{Name: "rove", Role: cluster.Agent} }, "10.1.0.2 []"},
		"beside a newer cluster": {func(f *Facts) { f.Rivals = []mdns.Sighting{{Node: mdns.Node{Cluster: "a", NamedAt: newer}}} }, server + "]"},
		"beside an older one":    {func(f *Facts) { f.Rivals = []mdns.Sighting{{Node: mdns.Node{Cluster: "c", NamedAt: older}}} }, "10.1.0.2 [n.local rove-bbbbbb.local]"},

		"an Ingress that it does not serve": {func(f *Facts) { f.Hosts = []Host{{"shop.local", one("10.1.0.3")}} }, server + "]"},
		"one whose status is outdated":      {func(f *Facts) { f.Hosts, f.Services = []Host{{"shop.local", one("10.9.0.1")}}, web }, server + " shop.local]"},
		"another node's floating address":   {func(f *Facts) { f.Hosts, f.Services = []Host{{"shop.local", one("10.1.0.240")}}, web }, server + "]"},
		"its own": {
			func(f *Facts) { f.Hosts, f.Holds = []Host{{"shop.local", one("10.1.0.240")}}, one("10.1.0.240") }, server + "]; 10.1.0.240 [shop.local]",
		},
		"MetalLB's": {
			func(f *Facts) { f.Hosts, f.OtherBalancer = []Host{{"shop.local", one("10.1.0.7")}}, true }, server + "]; 10.1.0.7 [shop.local]",
		},
		"one with a node's name":  {func(f *Facts) { f.Hosts, f.Members, f.Services = []Host{{Name: "s2.local"}}, []string{"s2.local"}, web }, server + "]"},
		"one with the API's name": {func(f *Facts) { f.Hosts, f.Holds = []Host{{"rove.local", one("10.1.0.240")}}, one("10.1.0.240") }, server + "]"},
	} {
		f := Facts{
			Node: mdns.Node{Cluster: "bbbbbbbbbbbb", NamedAt: time.Unix(2, 0)}, Member: cluster.Member{Name: "n.example", Role: cluster.Server},
			LANs: []nodeip.LAN{{Interface: "eth0", Prefix: netip.MustParsePrefix("10.1.0.2/24")}},
		}
		c.edit(&f)
		var got []string
		for _, a := range f.Answers() {
			got = append(got, fmt.Sprint(a.Addr, a.Names))
		}
		if strings.Join(got, "; ") != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestOnlyLocalHostsAreAnswered(t *testing.T) {
	ingress := &networking.Ingress{}
	for _, host := range []string{"shop.local", "shop.example", "*.local", "", "shop.local"} {
		ingress.Spec.Rules = append(ingress.Spec.Rules, networking.IngressRule{Host: host})
	}
	if got := fmt.Sprint(hostsOf([]*networking.Ingress{ingress})); got != "[{shop.local []}]" {
		t.Errorf("got %s", got)
	}
}
