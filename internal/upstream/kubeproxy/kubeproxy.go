// Package kubeproxy runs kube-proxy.
package kubeproxy

import (
	"k8s.io/component-base/cli"
	_ "k8s.io/component-base/logs/json/register"          // --logging-format=json
	_ "k8s.io/component-base/metrics/prometheus/clientgo" // client metrics
	_ "k8s.io/component-base/metrics/prometheus/version"  // the build's metric
	"k8s.io/kubernetes/cmd/kube-proxy/app"
)

// Main reads os.Args, and returns an exit status.
func Main() int { return cli.Run(app.NewProxyCommand()) }
