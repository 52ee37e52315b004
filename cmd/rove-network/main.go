// Command rove-network holds kube-proxy and the data path. It is packed in rove.
package main

import (
	"os"

	"rove/internal/base/programs"
	"rove/internal/kube"
	"rove/internal/mesh/datapath"
	"rove/internal/upstream/coredns"
	"rove/internal/upstream/kubeproxy"
)

func main() {
	kube.FollowRenewals()
	os.Exit(programs.Mains{
		programs.Proxy:        kubeproxy.Main,
		programs.CoreDNS:      coredns.Server,
		programs.CoreDNSTrial: coredns.Trial,
		programs.APIBalancer:  datapath.Main,
	}.Run())
}
