// Package kubectl runs kubectl.
package kubectl

import (
	"os"

	_ "k8s.io/client-go/plugin/pkg/client/auth" // its login plugins
	"k8s.io/component-base/cli"
	"k8s.io/component-base/logs"
	"k8s.io/kubectl/pkg/cmd"
	"k8s.io/kubectl/pkg/cmd/util"
)

// Main reads os.Args, and returns an exit status.
func Main() int {
	// kubectl logs while it builds its commands, before it has parsed -v.
	_, _ = logs.GlogSetter(cmd.GetLogVerbosity(os.Args))
	util.CheckErr(cli.RunNoErrOutput(cmd.NewDefaultKubectlCommand()))
	return 0
}
