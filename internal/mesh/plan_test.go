package mesh

import (
	"fmt"
	"net/netip"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
)

func entry(name string, role cluster.Role, at string) addrbook.Entry {
	addr := netip.MustParseAddr(at)
	return addrbook.Entry{
		Claim:    cluster.Claim{Member: cluster.Member{Key: identity.NewKey().PublicKey(), Name: name, Role: role}},
		NodeInfo: addrbook.NodeInfo{Address: addr, Addresses: []netip.Addr{addr}, Port: 6443},
	}
}

func TestPlans(t *testing.T) {
	server, agent, other := entry("s", cluster.Server, "10.0.0.1"), entry("a", cluster.Agent, "10.0.0.2"), entry("b", cluster.Agent, "10.9.0.3")
	other.Seeds = []string{"lb:6443"}
	peers := []addrbook.Peer{{Entry: server}, {Entry: other}}
	host := nodeip.Snapshot{Interfaces: []nodeip.Interface{{Name: "eth0", Up: true, Addrs: []nodeip.Addr{{Prefix: netip.MustParsePrefix("10.0.0.2/24")}}}}}
	type set = map[identity.ID]bool
	type paths = map[identity.ID]path
	remote := server
	remote.OnVPN, remote.Address = true, netip.MustParseAddr("100.64.0.1")
	remote.Addresses = append(remote.Addresses, remote.Address)
	for name, row := range map[string]struct {
		situation
		dials, beacons string
	}{
		"a healthy agent":        {situation{agent, peers, paths{server.ID(): direct}, set{server.ID(): true}, false}, "map[]", "[]"},
		"one through a balancer": {situation{agent, peers, paths{server.ID(): relayed}, set{server.ID(): true}, false}, "map[10.0.0.1:6443:1s]", "[]"},
		"one over a VPN":         {situation{own: agent, peers: []addrbook.Peer{{Entry: remote}}, dialled: paths{server.ID(): overVPN}}, "map[10.0.0.1:6443:1s]", "[]"},
		"one that lost its server": {
			situation{own: agent, peers: peers}, "map[10.0.0.1:6443:100ms lb:6443:400ms s:6443:400ms]", "[10.0.0.1 10.0.0.255 10.9.0.3]",
		},
		"a server with no peers":      {situation{own: server}, "map[]", "[]"},
		"a server whose agent is off": {situation{own: server, peers: []addrbook.Peer{{Entry: other, Notes: addrbook.Notes{Knows: server.Address}}}}, "map[]", "[]"},
		"and that has moved since": {
			situation{own: server, peers: []addrbook.Peer{{Entry: other, Notes: addrbook.Notes{Knows: agent.Address}}}}, "map[]", "[10.0.0.255 10.9.0.3]",
		},
	} {
		if dials, beacons := fmt.Sprint(row.targets(nil)), fmt.Sprint(row.beaconTargets(host)); dials != row.dials || beacons != row.beacons {
			t.Errorf("%s dials %s, and sends beacons to %s", name, dials, beacons)
		}
	}
}
