package nodeip

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"rove/internal/base/wellknown"
)

func TestEveryone(t *testing.T) {
	host := parseHost(strings.Fields("eth0=10.1.0.2/23,10.1.0.9/23s,fd00::2/64 eth1!=10.2.0.2/24 ppp0=10.3.0.2/32 docker0=172.17.0.1/16"))
	if got := fmt.Sprint(host.Everyone(wellknown.IPv4), host.Everyone(wellknown.IPv6)); got != "[10.1.1.255] [ff02::1%eth0]" {
		t.Errorf("got %s", got)
	}
}

func TestLeading(t *testing.T) {
	addr := func(host byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, host}) }
	usable := []netip.Addr{addr(1), addr(2), addr(3), addr(4)}
	for _, row := range []struct {
		name       string
		state      State
		advertised netip.Addr
		external   []netip.Addr
		want       string
	}{
		{"chosen first", State{Choice: Choice{Addr: addr(4)}, Usable: usable}, netip.Addr{}, nil, "[10.0.0.4 10.0.0.1 10.0.0.2]"},
		{"advertised before that", State{Choice: Choice{Addr: addr(4)}, Usable: usable}, addr(8), []netip.Addr{addr(9)}, "[10.0.0.8 10.0.0.4 10.0.0.9]"},
		{"lost", State{Choice: Choice{Addr: addr(7)}, Lost: true, Usable: usable[:1]}, netip.Addr{}, nil, "[10.0.0.1]"},
		{"no network", State{Choice: Choice{Addr: wellknown.NodeLocal}}, netip.Addr{}, nil, "[]"},
		{"a LAN, then the VPN", State{Choice: Choice{Addr: addr(4), Basis: ByVPN}, Usable: usable}, netip.Addr{}, nil, "[10.0.0.1 10.0.0.4 10.0.0.2]"},
	} {
		if got := fmt.Sprint(row.state.Leading(row.advertised, row.external, 3)); got != row.want {
			t.Errorf("%s: got %s, want %s", row.name, got, row.want)
		}
	}
}

func TestContradiction(t *testing.T) {
	host := parseHost(strings.Fields("eth0=10.1.0.2/24 eth1=10.2.0.2/24 tailscale0=100.64.0.1/32"))
	lan := netip.MustParsePrefix("10.1.0.0/24")
	for pin, want := range map[Pin]string{
		{Range: lan, Interface: "eth0"}:                                   "<nil>",
		{Range: lan, Interface: "eth1"}:                                   "node-ip selects 10.1.0.2 on eth0, but node-iface is eth1",
		{Range: netip.MustParsePrefix("10.9.0.0/24"), Interface: "eth1"}:  "<nil>", // which may yet come
		{Range: lan, OnVPN: true, VPN: netip.MustParseAddr("100.64.0.1")}: "the VPN gives this node 100.64.0.1 on tailscale0, and node-ip or node-iface selects another address",
	} {
		if got := fmt.Sprint(pin.Contradiction(host)); got != want {
			t.Errorf("%+v: got %s", pin, got)
		}
	}
}
