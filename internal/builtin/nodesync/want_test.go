package nodesync

import (
	"fmt"
	"net/netip"
	"testing"

	core "k8s.io/api/core/v1"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/kube"
	"rove/internal/mesh/addrbook"
)

func agentEntry(t *testing.T, spec cluster.NodeSpec) addrbook.Entry {
	t.Helper()
	member := clustertest.New(t).Add("agent", cluster.Agent).Member
	return addrbook.Entry{Claim: cluster.Claim{Member: member}, NodeInfo: addrbook.NodeInfo{Serial: 5, Address: netip.MustParseAddr("10.0.0.5"), Node: &spec}}
}

func TestDeclaredLabelsAndTaints(t *testing.T) {
	taint, _ := cluster.ParseTaint("edge=yes:NoSchedule")
	info := agentEntry(t, cluster.NodeSpec{
		Labels: []cluster.Label{{Key: "zone", Value: "shed"}, {Key: controlPlaneLabel, Value: "true"}}, Taints: []cluster.Taint{taint},
	})
	node := newNode(info)
	if _, promoted := node.Labels[controlPlaneLabel]; promoted || node.Labels["zone"] != "shed" || len(node.Spec.Taints) != 1 || !agrees(node, info) {
		t.Fatalf("got %v and %v", node.Labels, node.Spec.Taints)
	}

	node.Labels["zone"], node.Labels["owner"] = "attic", "admin"
	node.Spec.Taints = append(node.Spec.Taints, core.Taint{Key: "admin", Effect: core.TaintEffectNoSchedule})
	if !agrees(node, info) {
		t.Error("an administrator's changes would be undone")
	}

	info.Node = &cluster.NodeSpec{}
	node = withSpec(node, info)
	if got := fmt.Sprint(node.Labels["zone"], node.Labels["owner"], len(node.Spec.Taints), node.Spec.Taints[0].Key); got != "admin1admin" {
		t.Errorf("after the node withdrew its own: %v and %v", node.Labels, node.Spec.Taints)
	}
}

func TestOldNodeInfoMovesNothing(t *testing.T) {
	info := agentEntry(t, cluster.NodeSpec{})
	node := newNode(info)
	info.Address = netip.MustParseAddr("10.0.0.6")
	for serial, want := range map[uint64]string{4: "10.0.0.5", 6: "10.0.0.6"} {
		if info.Serial = serial; kube.InternalIP(withAddresses(node, info)).String() != want {
			t.Errorf("with node info %d, want %s", serial, want)
		}
	}
}
