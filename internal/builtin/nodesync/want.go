// Package nodesync keeps Node objects in step with the roster and with what each node says of itself.
// Servers do this, so that no node can make a Node, or give its own a label that steers workloads.
package nodesync

import (
	"cmp"
	"slices"
	"strconv"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
)

const (
	idAnnotation     = "rove/node-id"
	numberAnnotation = "rove/number"
	// serverAnnotation shows that a Node has been given a server's label, which that of a promoted agent has yet to get.
	serverAnnotation = "rove/server"
	// serialAnnotation keeps a server with older node info from putting an old address back.
	serialAnnotation = "rove/card"

	// uninitializedTaint is how a cloud controller knows which Nodes are waiting for it.
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	controlPlaneLabel  = "node-role.kubernetes.io/control-plane"
)

func idOf(node *core.Node) identity.ID { return identity.ID(node.Annotations[idAnnotation]) }

func numberOf(node *core.Node) cluster.Number {
	n, _ := strconv.ParseUint(node.Annotations[numberAnnotation], 10, 64)
	return cluster.Number(n)
}

// newNode returns a member's Node as the kubelet would have registered it, and with its pod range.
func newNode(info addrbook.Entry) *core.Node {
	node := &core.Node{ObjectMeta: meta.ObjectMeta{
		Name:        info.Name,
		Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
	}}
	node.Status.Capacity = firstResources(info.Node.Capacity)
	node.Status.Allocatable = node.Status.Capacity.DeepCopy()
	if info.Node.InCloud {
		node.Spec.Taints = []core.Taint{{Key: uninitializedTaint, Value: "true", Effect: core.TaintEffectNoSchedule}}
	}
	return withAddresses(withSpec(node, info), info)
}

// withSpec returns the Node with the metadata and spec that the entry asks for.
func withSpec(old *core.Node, info addrbook.Entry) *core.Node {
	node := old.DeepCopy()
	meta.SetMetaDataAnnotation(&node.ObjectMeta, idAnnotation, string(info.ID()))
	if info.Number != 0 {
		meta.SetMetaDataAnnotation(&node.ObjectMeta, numberAnnotation, strconv.FormatUint(uint64(info.Number), 10))
	} else {
		delete(node.Annotations, numberAnnotation) // it may be a removed member's, in a Node that someone applied again
	}
	if node.Spec.PodCIDR == "" {
		node.Spec.PodCIDR = info.PodRange().String()
		node.Spec.PodCIDRs = cluster.Strings(info.PodRanges)
	}
	node.Spec.ProviderID = cmp.Or(node.Spec.ProviderID, info.Node.ProviderID)
	if info.IsServer() && node.Annotations[serverAnnotation] == "" {
		meta.SetMetaDataLabel(&node.ObjectMeta, controlPlaneLabel, "true")
		node.Annotations[serverAnnotation] = "true"
	}
	dropStaleTaints(node)
	applyDeclared(node, info)
	return node
}

func defaultLabels(info addrbook.Entry) []cluster.Label {
	labels := []cluster.Label{
		{Key: core.LabelHostname, Value: info.Name},
		{Key: core.LabelOSStable, Value: "linux"},
		{Key: core.LabelArchStable, Value: info.Node.Arch},
		{Key: "beta.kubernetes.io/os", Value: "linux"},
		{Key: "beta.kubernetes.io/arch", Value: info.Node.Arch},
	}
	if info.IsServer() {
		labels = append(labels, cluster.Label{Key: controlPlaneLabel, Value: "true"})
	}
	return labels
}

// withAddresses returns the Node with the entry's addresses, unless it shows those of a newer one, or a cloud's.
func withAddresses(old *core.Node, info addrbook.Entry) *core.Node {
	if info.Node.InCloud && len(old.Status.Addresses) > 0 {
		return old
	}
	var addresses []core.NodeAddress
	for _, chosen := range info.Chosen() {
		addresses = append(addresses, core.NodeAddress{Type: core.NodeInternalIP, Address: chosen.String()})
	}
	for _, external := range info.External {
		addresses = append(addresses, core.NodeAddress{Type: core.NodeExternalIP, Address: external.String()})
	}
	for _, name := range info.Node.InternalNames {
		addresses = append(addresses, core.NodeAddress{Type: core.NodeInternalDNS, Address: name})
	}
	for _, name := range info.Node.ExternalNames {
		addresses = append(addresses, core.NodeAddress{Type: core.NodeExternalDNS, Address: name})
	}
	addresses = append(addresses, core.NodeAddress{Type: core.NodeHostName, Address: info.Name})
	if shown, _ := strconv.ParseUint(old.Annotations[serialAnnotation], 10, 64); shown > info.Serial || slices.Equal(addresses, old.Status.Addresses) {
		return old
	}
	node := old.DeepCopy()
	node.Status.Addresses = addresses
	meta.SetMetaDataAnnotation(&node.ObjectMeta, serialAnnotation, strconv.FormatUint(info.Serial, 10))
	return node
}
