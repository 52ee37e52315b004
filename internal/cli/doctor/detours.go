package doctor

import (
	"fmt"

	"rove/internal/mesh/report"
	"rove/internal/mesh/wireguard/plan"
	"rove/internal/node/adminapi"
)

// detours explains each path that is not direct. port is this node's for WireGuard.
func detours(peers []adminapi.Peer, port uint16) (all []report.Detour) {
	const either = "forward one node's wireguard-port (UDP) on its router, or give both IPv6"
	for _, peer := range peers {
		if peer.Path == nil || peer.State == adminapi.Lost {
			continue
		}
		d := report.Detour{Peer: peer.Name, Path: peer.Path.String(), Remedy: either}
		switch peer.Path.Obstacle {
		case plan.NoUDP:
			d.Cause = "no node answers this one by UDP"
			d.Remedy = fmt.Sprintf("let UDP from port %d out of this network, and forward a server's wireguard-port (UDP) on its router", port)
		case plan.OwnNAT:
			d.Cause = "this node's NAT changes its packets' port, so the other cannot tell where to send"
		case plan.PeerNAT:
			d.Cause = fmt.Sprintf("the NAT of %s changes its packets' port, so this node cannot tell where to send", peer.Name)
		case plan.Unanswered:
			d.Cause = fmt.Sprintf("others answer by UDP, but %s does not: its network blocks that, or a NAT picks a new port for each destination", peer.Name)
		default:
			continue
		}
		all = append(all, d)
	}
	return all
}
