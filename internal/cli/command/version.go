package command

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	build "rove/internal/base/version"
)

func version() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Show the versions of rove, Kubernetes and Go", Args: Takes(0)}
	AddExample(cmd, "Print the versions for a script", "rove version -o json")
	asJSON := OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *asJSON {
			return PrintJSON(cmd, map[string]string{"rove": build.Rove, "kubernetes": build.Kubernetes, "go": runtime.Version()})
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), versionLine())
		return err
	}
	return cmd
}

func versionLine() string {
	return fmt.Sprintf("rove %s (Kubernetes %s, %s)", build.Rove, build.Kubernetes, runtime.Version())
}

// addVersionFlag gives every command --version.
func addVersionFlag(root *cobra.Command) {
	root.PersistentFlags().Bool("version", false, "show the versions, and exit")
	root.SetVersionTemplate("{{.Version}}\n")
	for _, cmd := range All(root) {
		cmd.Version = versionLine()
	}
}
