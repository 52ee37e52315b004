package podprobe

import (
	"net/netip"
	"slices"

	"rove/internal/builtin/podprobe/blame"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
)

// peer is a node whose pods this one tries to reach.
type peer struct {
	id    identity.ID
	name  string
	addrs []netip.Addr
	// host is its address, so that its move is a change.
	host, nat netip.Addr
	// accuses means that it reports this node as unreached.
	accuses bool
	slow    bool
}

// hasProbe reports whether a node can be tried. It is believed only about its own pod ranges.
func hasProbe(e addrbook.Entry) bool {
	return len(e.Probe.Addrs) > 0 && slices.EqualFunc(e.PodRanges, e.Probe.Addrs, netip.Prefix.Contains)
}

func nodeOf(e addrbook.Entry) blame.Node {
	return blame.Node{ID: e.ID(), Server: e.IsServer(), BehindNAT: e.Probe.NAT.IsValid(), Faulty: e.Probe.Faulty, Unreached: e.Probe.Unreached}
}

func nodesOf(present []addrbook.Entry) (nodes []blame.Node) {
	for _, e := range present {
		if hasProbe(e) {
			nodes = append(nodes, nodeOf(e))
		}
	}
	return nodes
}

// sampleOf returns the sample of the node whose entry is first.
func sampleOf(present []addrbook.Entry) []peer {
	return peersOf(present, blame.Sample(present[0].ID(), nodesOf(present)))
}

// witnessesOf returns the witnesses of the node whose entry is first.
func witnessesOf(present []addrbook.Entry, verdicts blame.Verdicts) []peer {
	self := nodeOf(present[0])
	nodes := slices.DeleteFunc(nodesOf(present), func(n blame.Node) bool { return verdicts[n.ID] == blame.Blamed })
	return peersOf(present, blame.Witnesses(self, blame.Sample(self.ID, nodes)))
}

func peersOf(present []addrbook.Entry, chosen []blame.Node) (peers []peer) {
	self := present[0].ID()
	for _, e := range present[1:] {
		id := e.ID()
		if slices.ContainsFunc(chosen, func(n blame.Node) bool { return n.ID == id }) {
			peers = append(peers, peer{id, e.Name, e.Probe.Addrs, e.Address, e.Probe.NAT, slices.Contains(e.Probe.Unreached, self), e.Probe.Slow})
		}
	}
	return peers
}
