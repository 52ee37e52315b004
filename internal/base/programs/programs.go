// Package programs names upstream's programs, and says which of the packed executables holds each.
//
// A process runs the initialisers of every package in its executable, and keeps what they allocate. So programs share
// an executable only where they share most of their code.
package programs

import (
	"maps"
	"slices"
)

// The programs. An executable whose argv[0] is one of these is that program.
const (
	Etcd              = "etcd"
	EtcdRestore       = "etcd-restore"
	Kine              = "kine"
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
	Containerd        = "containerd"
	Kubelet           = "kubelet"
	Proxy             = "kube-proxy"
	CoreDNS           = "coredns"
	CoreDNSTrial      = "coredns-trial"
	APIBalancer       = "api-balancer"
	MetricsServer     = "metrics-server"
	Helm              = "helm-job"
	Kubectl           = "kubectl"
	Ctr               = "ctr"
)

// held lists the programs of each executable, which has its main in cmd.
var held = map[string][]string{
	"rove-store":      {Etcd, EtcdRestore, Kine},
	"rove-kubernetes": {APIServer, ControllerManager, Scheduler, MetricsServer, Kubelet},
	"rove-containerd": {Containerd, Ctr},
	"rove-network":    {Proxy, CoreDNS, CoreDNSTrial, APIBalancer},
	"rove-tools":      {Kubectl, Helm},
}

// Executables returns the names of them all.
func Executables() []string { return slices.Sorted(maps.Keys(held)) }

// Executable returns the name of the one that holds a program, or nothing.
func Executable(program string) string {
	for executable, programs := range held {
		if slices.Contains(programs, program) {
			return executable
		}
	}
	return ""
}
