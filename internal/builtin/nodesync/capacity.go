package nodesync

import (
	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"rove/internal/cluster"
)

// defaultMaxPods is the kubelet's.
const defaultMaxPods = 110

// firstResources returns what a new Node offers until its kubelet first reports.
//
// The scheduler waits for that report, but the kubelet does not. It judges by the Node the pods that are bound to its
// name already, such as static ones and those of the name's last holder, and fails for good any that does not fit.
func firstResources(c cluster.Capacity) core.ResourceList {
	resources := core.ResourceList{core.ResourcePods: *resource.NewQuantity(defaultMaxPods, resource.DecimalSI)}
	for name, amount := range map[core.ResourceName]*resource.Quantity{
		core.ResourceCPU:              resource.NewQuantity(c.CPUs, resource.DecimalSI),
		core.ResourceMemory:           resource.NewQuantity(c.Memory, resource.BinarySI),
		core.ResourceEphemeralStorage: resource.NewQuantity(c.Storage, resource.BinarySI),
	} {
		if amount.Sign() > 0 {
			resources[name] = *amount
		}
	}
	return resources
}
