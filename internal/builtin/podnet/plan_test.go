package podnet

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
)

func addrs(texts ...string) (all []netip.Addr) {
	for _, text := range texts {
		all = append(all, netip.MustParseAddr(text))
	}
	return all
}

func entry(name, pods string, addresses ...string) (e addrbook.Entry) {
	e.Member = cluster.Member{Name: name, PodRanges: []netip.Prefix{netip.MustParsePrefix(pods)}}
	e.Addresses = addrs(addresses...)
	e.Address = e.Addresses[0]
	e.Node = &cluster.NodeSpec{}
	return e
}

// planFor is that of a node on 10.1.0.0/24 with two peers that have pods to reach, and four that have not.
func planFor(settings cluster.Settings) Plan {
	far := entry("far", "10.42.2.0/24", "10.2.0.3", "10.9.0.9", "fd00::3")
	far.External = addrs("203.0.113.3")
	podless := entry("podless", "10.42.3.0/24", "10.1.0.4")
	podless.Node = nil
	entries := []addrbook.Entry{
		entry("own", "10.42.0.0/24", "10.1.0.1"), entry("near", "10.42.1.0/24", "10.1.0.2", "10.9.0.9"), far, podless,
		entry("offline", "10.42.4.0/24", "192.0.0.42"), entry("six", "10.42.5.0/24", "fd00::6"), entry("former", "10.42.0.0/24", "10.1.0.7"),
	}
	host := nodeip.Snapshot{Interfaces: []nodeip.Interface{{Name: "eth0", Up: true, Addrs: []nodeip.Addr{{Prefix: netip.MustParsePrefix("10.1.0.1/24")}}}}}
	return NewPlan(settings.WithDefaults(), entries, host, 1500)
}

func TestWaysToOtherNodes(t *testing.T) {
	for _, row := range []struct {
		settings cluster.Settings
		want     string
	}{
		{cluster.Settings{}, "to [10.1.0.2 10.2.0.3] from [10.1.0.2 10.2.0.3 10.9.0.9] routes [] map[]"},
		{cluster.Settings{ViaExternal: cluster.Yes}, "to [10.1.0.2 203.0.113.3] from [10.1.0.2 10.2.0.3 10.9.0.9] routes [] map[]"},
		{cluster.Settings{VPN: cluster.Tailscale}, "to [10.1.0.2 10.2.0.3] from [10.1.0.2 10.2.0.3] routes [] map[]"},
		{cluster.Settings{Backend: cluster.HostGW}, "to [] from [] routes [{10.42.1.0/24 10.1.0.2}] map[far:far has no IPv4 address on a LAN of this host's, so its pods cannot be reached]"},
	} {
		p := planFor(row.settings)
		var to []netip.Addr
		for _, site := range p.Others {
			to = append(to, site.Address)
		}
		if got := fmt.Sprintf("to %v from %v routes %v %v", to, p.Senders, p.Routes, p.Unreachable); got != row.want {
			t.Errorf("got %s, want %s", got, row.want)
		}
	}
}

func TestMTU(t *testing.T) {
	for _, row := range []struct {
		pods       string
		backend    cluster.Backend
		host, want int
	}{
		{"10.42.0.0/16", cluster.VXLAN, 0, 1450},
		{"10.42.0.0/16", cluster.VXLAN, 1280, 1230},
		{"10.42.0.0/16", cluster.HostGW, 9000, 9000},
		{"fd00:42::/56", cluster.VXLAN, 1500, 1430},
		{"fd00:42::/56", cluster.VXLAN, 1280, 1280},
	} {
		own := entry("own", row.pods, "10.1.0.1")
		settings := cluster.Settings{PodRanges: own.PodRanges, Backend: row.backend}.WithDefaults()
		if got := NewPlan(settings, []addrbook.Entry{own}, nodeip.Snapshot{}, row.host).MTU; got != row.want {
			t.Errorf("%+v: got %d", row, got)
		}
	}
}

func TestRuleset(t *testing.T) {
	const want = `input ip daddr 192.0.0.42 iifname != { "lo", "rove0" } ct state != { established, related } drop
input udp dport 8472 ip saddr { 10.1.0.2, 10.2.0.3 } accept
input udp dport 8472 drop
forward iifname "rove0" ip daddr { 10.1.0.2, 10.2.0.3 } udp dport 8472 drop
output meta mark & 0xff0000 == 0x80000 ip daddr 10.42.0.0/16 drop
output udp dport 8472 ip daddr { 10.1.0.2, 10.2.0.3 } ip saddr != 10.1.0.1 drop
postrouting ip saddr 10.42.0.0/24 ip daddr != { 10.42.0.0/16, 224.0.0.0/4 } oifname != "lo" masquerade fully-random
`
	_, rules, _ := strings.Cut(planFor(cluster.Settings{VPN: cluster.Tailscale}).Ruleset().String(), "add rule inet rove ")
	if got := strings.ReplaceAll(rules, "add rule inet rove ", ""); got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestIPv6IsMasqueradedOnlyIfAsked(t *testing.T) {
	own := entry("own", "fd00:42::/64", "fd00::1")
	for _, masq := range []cluster.Flag{cluster.Yes, cluster.No} {
		settings := cluster.Settings{PodRanges: own.PodRanges, IPv6Masq: masq}.WithDefaults()
		got := NewPlan(settings, []addrbook.Entry{own}, nodeip.Snapshot{}, 0).Ruleset().String()
		if strings.Contains(got, "masquerade") != (masq == cluster.Yes) || strings.Contains(got, "accept") {
			t.Errorf("%s:\n%s", masq, got)
		}
	}
}

// Every node works out every other's, so all releases have to agree.
func TestMAC(t *testing.T) {
	if got := (Site{ID: "id"}).MAC("rove.vxlan").String(); got != "02:59:12:6a:b8:18" {
		t.Errorf("got %s", got)
	}
}

func TestCNIConfig(t *testing.T) {
	text, err := planFor(cluster.Settings{}).CNIConfig("iptables", nil)
	const want = `{"cniVersion":"1.0.0","name":"rove","plugins":[{"bridge":"rove0","hairpinMode":true,` +
		`"ipam":{"dataDir":"/run/rove/ipam","ranges":[[{"subnet":"10.42.0.0/24"}]],"type":"host-local"},"isDefaultGateway":true,"mtu":1450,"type":"bridge"},` +
		`{"backend":"iptables","capabilities":{"portMappings":true},"type":"portmap"},{"capabilities":{"bandwidth":true},"type":"bandwidth"}]}`
	if got := strings.Join(strings.Fields(string(text)), ""); err != nil || got != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestConvergeTouchesOnlyWhatDiffers(t *testing.T) {
	var done string
	note := func(sign string) func(*string) error {
		return func(item *string) error {
			done += sign + *item
			return fmt.Errorf("cannot %s%s", sign, *item)
		}
	}
	err := converge([]string{"a", "b"}, []string{"B", "c"}, strings.ToLower, note("-"), note("+"))
	if done != "-a+c" || fmt.Sprint(err) != "cannot -a\ncannot +c" {
		t.Errorf("got %s, %v", done, err)
	}
}

func TestVXLANSendsFromTheNodesIPv6Address(t *testing.T) {
	for _, row := range []struct{ pods, address, want string }{
		{"10.42.0.0/24", "10.1.0.1", "invalid IP"},
		{"fd00:42::/64", "2001:db8::1", "2001:db8::1"},
		{"fd00:42::/64", "fd72:6f76:6500::42", "::"},
	} {
		own := entry("own", row.pods, row.address)
		settings := cluster.Settings{PodRanges: own.PodRanges}.WithDefaults()
		if got := NewPlan(settings, []addrbook.Entry{own}, nodeip.Snapshot{}, 0).source(); got.String() != row.want {
			t.Errorf("%+v: got %s", row, got)
		}
	}
}
