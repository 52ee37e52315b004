package nodesync

import (
	"fmt"
	"net/netip"

	core "k8s.io/api/core/v1"

	"rove/internal/base/wellknown"
	"rove/internal/kube"
)

// addressEvent describes a change of a Node's address. A host with no network shows the node-local one.
func addressEvent(node *core.Node, from, to netip.Addr) kube.Event {
	e := kube.Event{Kind: kube.CoreKind("Node"), Of: node}
	switch {
	case wellknown.IsNodeLocal(to):
		e.Warning = true
		e.Reason = "NetworkLost"
		e.Message = fmt.Sprintf("Node %s has lost its network, on which it was %s", node.Name, from)
	case wellknown.IsNodeLocal(from):
		e.Reason = "NetworkFound"
		e.Message = fmt.Sprintf("Node %s has a network, on which it is %s", node.Name, to)
	default:
		e.Reason = "Moved"
		e.Message = fmt.Sprintf("Node %s moved from %s to %s", node.Name, from, to)
	}
	return e
}
