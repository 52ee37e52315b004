package addrbook

import (
	"fmt"
	"net/netip"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
)

func TestWaysToAServer(t *testing.T) {
	lan, vpn := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("100.64.0.1")
	server := Entry{NodeInfo: NodeInfo{Address: vpn, OnVPN: true, Addresses: []netip.Addr{vpn, lan}, Port: 6443, AdvertisedPort: 443, HostName: "box"}}
	server.Name = "s1"
	if got := fmt.Sprint(server.Direct(), server.Named()); got != "[100.64.0.1:443 100.64.0.1:6443 10.0.0.1:6443] [box:6443 s1:6443]" {
		t.Errorf("got %s", got)
	}
	if !server.Answers(netip.AddrPortFrom(lan, 6443)) || server.Answers(netip.AddrPortFrom(lan, 443)) {
		t.Error("it is wrong about which ports are the server's own")
	}
	if server.Shortest(vpn) || !server.Shortest(lan) {
		t.Error("the VPN is taken for as short as the LAN")
	}
}

func TestFormerServersAreThoseOfAnEarlierEpoch(t *testing.T) {
	c := clustertest.New(t)
	at := func(addr string) NodeInfo {
		return NodeInfo{Serial: 1, Addresses: []netip.Addr{netip.MustParseAddr(addr)}}
	}
	stored := Stored{NodeInfos: []Signed{
		saying(c.Add("old", cluster.Server), at("10.0.0.1")).Signed, saying(c.Add("a1", cluster.Agent), at("10.0.0.2")).Signed,
	}}
	c.Epoch++
	restored := c.Add("restored", cluster.Server)
	b, _ := New(restored.Self, restored.Membership, stored)
	if former, entries := b.Former(stored), b.Entries(); fmt.Sprint(former) != "[10.0.0.1]" || len(entries) != 2 || entries[1].Name != "a1" {
		t.Errorf("%v are former, and there are %d entries", former, len(entries))
	}
}
