package wireguard

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/wireguard/plan"
)

func member(name string, seat byte, address string) (p addrbook.Peer) {
	p.Member = cluster.Member{Name: name, Key: identity.PublicKey(name), Role: cluster.Agent, PodRanges: []netip.Prefix{netip.PrefixFrom(netip.AddrFrom4([4]byte{10, 42, seat, 0}), 24)}}
	p.Address = netip.MustParseAddr(address)
	p.Addresses = []netip.Addr{p.Address}
	p.Node = &cluster.NodeSpec{}
	p.Network = addrbook.PodNetwork{Key: make([]byte, addrbook.WireGuardKeySize), Port: 6444}
	return p
}

// planOf returns the peers, and what they carry, of the node at an index.
func planOf(settings cluster.Settings, all []addrbook.Peer, own int) string {
	names := map[identity.ID]string{}
	var others []addrbook.Peer
	for i, p := range all {
		if names[p.ID()] = p.Name; i != own {
			others = append(others, p)
		}
	}
	var parts []string
	for _, p := range NewPlan(settings.WithDefaults(), all[own].Entry, others, []netip.Prefix{netip.PrefixFrom(all[own].Address, 24)}).Peers {
		parts = append(parts, fmt.Sprint(names[p.ID], p.Carries))
	}
	return strings.Join(parts, " ")
}

func TestOnlyThoseWhoNeedWireGuardHavePeers(t *testing.T) {
	all := []addrbook.Peer{member("server", 0, "10.1.0.1"), member("near", 1, "10.1.0.2"), member("far", 2, "10.2.0.3"), member("alike", 3, "10.1.0.4")}
	all[0].Role = cluster.Server
	expect := func(when string, settings cluster.Settings, want ...string) {
		t.Helper()
		for i, peers := range want {
			if got := planOf(settings, all, i); got != peers {
				t.Errorf("%s, %s has %q", when, all[i].Name, got)
			}
		}
	}
	expect("while VXLAN works", cluster.Settings{}, "", "", "", "")
	all[1].Network.Apart = []identity.ID{all[2].ID()}
	expect("with one pair apart", cluster.Settings{}, "near[] far[]", "server[] far[10.42.2.0/24 10.2.0.3/32]", "server[] near[10.42.1.0/24 10.1.0.2/32]", "")
	all[1].Network.Apart = []identity.ID{all[3].ID()}
	expect("with a LAN that is numbered alike", cluster.Settings{}, "near[] alike[]", "server[] alike[10.42.3.0/24]")
	all[3].Network = addrbook.PodNetwork{}
	expect("with an older rove there", cluster.Settings{}, "near[]", "")
	all[2].Address = netip.MustParseAddr("10.43.0.10")
	expect("encrypted, and with a false address", cluster.Settings{Backend: cluster.WireGuard}, "near[10.42.1.0/24 10.1.0.2/32] far[10.42.2.0/24]")
}

func TestWhereAServerBehindAForwardedPortIsSought(t *testing.T) {
	server := member("server", 0, "192.168.1.10")
	server.Role, server.Port, server.Worked = cluster.Server, 6443, netip.MustParseAddrPort("203.0.113.1:443")
	if p := describe(server); fmt.Sprint(p.UDP, p.TCP) != "[192.168.1.10:6444 203.0.113.1:6444] [203.0.113.1:443 192.168.1.10:6443]" {
		t.Errorf("got %v and %v", p.UDP, p.TCP)
	}
}

func TestAKeyIsOneNodes(t *testing.T) {
	dir := plan.Dir(t.TempDir() + "/wireguard")
	keys := map[string]bool{}
	for _, node := range []identity.ID{"first", "first", "second"} {
		key, err := EnsureKey(dir, node)
		if err != nil {
			t.Fatal(err)
		}
		keys[key.String()] = true
	}
	if len(keys) != 2 {
		t.Errorf("got %d keys", len(keys))
	}
}
