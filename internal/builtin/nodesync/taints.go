package nodesync

import (
	"slices"

	core "k8s.io/api/core/v1"
)

// allClear holds, for each taint that mirrors a condition, the state in which that is over.
var allClear = map[string]core.NodeCondition{
	core.TaintNodeNotReady:       {Type: core.NodeReady, Status: core.ConditionTrue},
	core.TaintNodeUnreachable:    {Type: core.NodeReady, Status: core.ConditionTrue},
	core.TaintNodeMemoryPressure: {Type: core.NodeMemoryPressure, Status: core.ConditionFalse},
	core.TaintNodeDiskPressure:   {Type: core.NodeDiskPressure, Status: core.ConditionFalse},
	core.TaintNodePIDPressure:    {Type: core.NodePIDPressure, Status: core.ConditionFalse},
}

// dropStaleTaints takes off a Node the NoSchedule taints whose cause is over. The controller manager tries that
// once. If a move or a failover cuts its request, the Node takes no pod until it next changes, for up to five minutes.
func dropStaleTaints(node *core.Node) {
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(taint core.Taint) bool {
		over, mirrors := allClear[taint.Key]
		return mirrors && taint.Effect == core.TaintEffectNoSchedule &&
			slices.ContainsFunc(node.Status.Conditions, func(c core.NodeCondition) bool { return c.Type == over.Type && c.Status == over.Status })
	})
}
