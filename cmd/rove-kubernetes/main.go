// Command rove-kubernetes holds the control plane and the kubelet. It is packed in rove.
package main

import (
	"os"

	"rove/internal/base/programs"
	"rove/internal/kube"
	"rove/internal/upstream/kubernetes"
)

func main() {
	kube.FollowRenewals()
	os.Exit(programs.Mains{
		programs.APIServer:         kubernetes.APIServer,
		programs.ControllerManager: kubernetes.ControllerManager,
		programs.Scheduler:         kubernetes.Scheduler,
		programs.MetricsServer:     kubernetes.MetricsServer,
		programs.Kubelet:           kubernetes.Kubelet,
	}.Run())
}
