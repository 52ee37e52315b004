// Rove is a Kubernetes distribution that keeps working when the network does not stay put.
package main

import (
	"os"

	"rove/internal/cli"
	"rove/internal/kube/component"
	"rove/internal/mesh/datapath"
	"rove/internal/node/upgrade"
	"rove/internal/node/upgrade/program"
	"rove/internal/upstream/containerd"
	"rove/internal/upstream/coredns"
	"rove/internal/upstream/etcd"
	"rove/internal/upstream/helm"
	"rove/internal/upstream/kine"
	"rove/internal/upstream/kubernetes"
)

func main() {
	os.Exit(cli.Main(cli.Programs{
		component.Etcd:              etcd.Server,
		component.EtcdRestore:       etcd.Restore,
		component.Kine:              kine.Server,
		component.APIServer:         kubernetes.APIServer,
		component.ControllerManager: kubernetes.ControllerManager,
		component.Scheduler:         kubernetes.Scheduler,
		component.Kubelet:           kubernetes.Kubelet,
		component.Proxy:             kubernetes.Proxy,
		component.Kubectl:           kubernetes.Kubectl,
		component.Containerd:        containerd.Daemon,
		component.Ctr:               containerd.Ctr,
		component.CoreDNSTrial:      coredns.Trial,
		component.MetricsServer:     kubernetes.MetricsServer,
		component.Helm:              helm.Run,
		component.CoreDNS:           coredns.Server,
		component.APIBalancer:       datapath.Main,
		program.Describer:           upgrade.Describe,
	}))
}
