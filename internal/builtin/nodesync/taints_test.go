package nodesync

import (
	"slices"
	"testing"

	core "k8s.io/api/core/v1"
)

func TestOnlyStaleTaintsAreDropped(t *testing.T) {
	taint := func(key string) core.Taint { return core.Taint{Key: key, Effect: core.TaintEffectNoSchedule} }
	standing := []core.Taint{
		taint(core.TaintNodeDiskPressure), taint(core.TaintNodePIDPressure), taint("someone's"),
		{Key: core.TaintNodeNotReady, Effect: core.TaintEffectNoExecute}, // which upstream does try again
	}
	node := &core.Node{
		Spec: core.NodeSpec{Taints: append(slices.Clone(standing), taint(core.TaintNodeNotReady), taint(core.TaintNodeMemoryPressure))},
		Status: core.NodeStatus{Conditions: []core.NodeCondition{
			{Type: core.NodeReady, Status: core.ConditionTrue},
			{Type: core.NodeMemoryPressure, Status: core.ConditionFalse},
			{Type: core.NodeDiskPressure, Status: core.ConditionTrue},
		}},
	}
	dropStaleTaints(node)
	if !slices.Equal(node.Spec.Taints, standing) {
		t.Errorf("got %v, want %v", node.Spec.Taints, standing)
	}
}
