// Package kubernetes runs the control plane and the kubelet. Each function is a main: it reads os.Args and returns
// an exit status.
package kubernetes

import (
	"context"
	_ "time/tzdata" // for CronJobs' time zones on hosts without them

	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // client metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // the build's metric
	controllers "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
	kubelet "k8s.io/kubernetes/cmd/kubelet/app"
)

// ControllerManager is kube-controller-manager.
func ControllerManager() int { return cli.Run(controllers.NewControllerManagerCommand()) }

// Scheduler is kube-scheduler.
func Scheduler() int { return cli.Run(scheduler.NewSchedulerCommand()) }

// Kubelet is the kubelet.
func Kubelet() int { return cli.Run(kubelet.NewKubeletCommand(context.Background())) }
