// Package kubernetes runs Kubernetes's own programs. Each function is a main: it reads os.Args and returns
// an exit status.
package kubernetes

import (
	"context"
	"os"
	_ "time/tzdata" // for CronJobs' time zones on hosts without them

	_ "k8s.io/client-go/plugin/pkg/client/auth" // kubectl's login plugins
	"k8s.io/component-base/cli"
	"k8s.io/component-base/logs"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // client metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // the build's metric
	kubectl "k8s.io/kubectl/pkg/cmd"
	"k8s.io/kubectl/pkg/cmd/util"
	controllers "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	proxy "k8s.io/kubernetes/cmd/kube-proxy/app"
	scheduler "k8s.io/kubernetes/cmd/kube-scheduler/app"
	kubelet "k8s.io/kubernetes/cmd/kubelet/app"
)

// ControllerManager is kube-controller-manager.
func ControllerManager() int { return cli.Run(controllers.NewControllerManagerCommand()) }

// Scheduler is kube-scheduler.
func Scheduler() int { return cli.Run(scheduler.NewSchedulerCommand()) }

// Kubelet is the kubelet.
func Kubelet() int { return cli.Run(kubelet.NewKubeletCommand(context.Background())) }

// Proxy is kube-proxy.
func Proxy() int { return cli.Run(proxy.NewProxyCommand()) }

// Kubectl is kubectl.
func Kubectl() int {
	// kubectl logs while it builds its commands, before it has parsed -v.
	_, _ = logs.GlogSetter(kubectl.GetLogVerbosity(os.Args))
	util.CheckErr(cli.RunNoErrOutput(kubectl.NewDefaultKubectlCommand()))
	return 0
}
