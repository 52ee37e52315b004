// Package nodesync keeps Node objects in step with the roster and with what each node says of itself.
// Servers do this, so that no node can make a Node, or give its own a label that steers workloads.
package nodesync

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
)

const (
	idAnnotation = "rove/node-id"
	// declaredAnnotation holds the labels and taints that were last applied, to tell them from an administrator's.
	declaredAnnotation = "rove/declared"
	// serialAnnotation keeps a server with older node info from putting an old address back.
	serialAnnotation = "rove/card"

	// uninitializedTaint is how a cloud controller knows which Nodes are waiting for it.
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	controlPlaneLabel  = "node-role.kubernetes.io/control-plane"
)

func idOf(node *core.Node) identity.ID { return identity.ID(node.Annotations[idAnnotation]) }

// newNode returns a member's Node as the kubelet would have registered it, and with its pod range.
func newNode(info addrbook.Entry) *core.Node {
	node := &core.Node{ObjectMeta: meta.ObjectMeta{
		Name:        info.Name,
		Annotations: map[string]string{"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
	}}
	if info.Node.InCloud {
		node.Spec.Taints = []core.Taint{{Key: uninitializedTaint, Value: "true", Effect: core.TaintEffectNoSchedule}}
	}
	return withAddresses(withSpec(node, info), info)
}

// withSpec returns the Node with the metadata and spec that the entry asks for. Labels and taints are
// applied only when the request changes, so what an administrator then does to them stays.
func withSpec(old *core.Node, info addrbook.Entry) *core.Node {
	node := old.DeepCopy()
	meta.SetMetaDataAnnotation(&node.ObjectMeta, idAnnotation, string(info.ID()))
	if node.Spec.PodCIDR == "" {
		node.Spec.PodCIDR, node.Spec.PodCIDRs = info.PodRange().String(), cluster.Strings(info.PodRanges)
	}
	node.Spec.ProviderID = cmp.Or(node.Spec.ProviderID, info.Node.ProviderID)
	dropStaleTaints(node)
	want := permitted(info)
	declared, _ := json.Marshal(want)
	if node.Annotations[declaredAnnotation] == string(declared) {
		return node
	}
	var before cluster.NodeSpec
	_ = json.Unmarshal([]byte(node.Annotations[declaredAnnotation]), &before)
	node.Annotations[declaredAnnotation] = string(declared)

	// A kubelet can edit its Node's annotations, so that list is held to the same rule as a request.
	for _, label := range permitted(addrbook.Entry{Claim: info.Claim, NodeInfo: addrbook.NodeInfo{Node: &before}}).Labels {
		delete(node.Labels, label.Key)
	}
	for _, label := range append(want.Labels, defaultLabels(info)...) {
		meta.SetMetaDataLabel(&node.ObjectMeta, label.Key, label.Value)
	}
	for i, taint := range slices.Concat(before.Taints, want.Taints) {
		t := core.Taint{Key: taint.Key, Value: taint.Value, Effect: core.TaintEffect(taint.Effect)}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(other core.Taint) bool { return other.MatchTaint(&t) })
		if i >= len(before.Taints) {
			node.Spec.Taints = append(node.Spec.Taints, t)
		}
	}
	return node
}

func permitted(info addrbook.Entry) cluster.NodeSpec {
	spec := cluster.NodeSpec{Arch: info.Node.Arch, Labels: info.Node.Labels, Taints: info.Node.Taints}
	spec.Labels = slices.DeleteFunc(slices.Clone(spec.Labels), func(l cluster.Label) bool {
		return l.Validate() != nil || l.Reserved() && !info.IsServer()
	})
	spec.Taints = slices.DeleteFunc(slices.Clone(spec.Taints), func(t cluster.Taint) bool { return t.Validate() != nil })
	return spec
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
