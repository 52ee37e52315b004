// Command rove-tools holds kubectl and Helm. It is packed in rove.
package main

import (
	"os"
	_ "time/tzdata" // a chart may name a zone that the host lacks

	"rove/internal/base/programs"
	"rove/internal/kube"
	"rove/internal/upstream/helm"
	"rove/internal/upstream/kubectl"
)

func main() {
	kube.FollowRenewals()
	os.Exit(programs.Mains{
		programs.Kubectl: kubectl.Main,
		programs.Helm:    helm.Run,
	}.Run())
}
