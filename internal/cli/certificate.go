package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
	"rove/internal/cli/command"
	"rove/internal/kube/credentials"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
)

func certificateCheckCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check", Short: "Show when this node's certificates expire", Args: command.Takes(0)}
	asJSON, locate := command.OutputFlag(cmd), dataDirFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) (verdict error) {
		all := credentials.Inventory(locate())
		if len(all) == 0 {
			return fault.Errorf("no certificate can be read in %s", locate()).Remedy("run the command with sudo, on a node that has joined")
		}
		rows := [][]string{{"CERTIFICATE", "EXPIRES", "STATE"}}
		for _, held := range all {
			if rows = append(rows, []string{held.Name, held.Expires.Local().Format(time.RFC3339), cmp.Or(held.Problem(), "is fine")}); held.Problem() != "" {
				verdict = command.ErrReported
			}
		}
		if *asJSON {
			return cmp.Or(command.PrintJSON(cmd, all), verdict)
		}
		return cmp.Or(command.PrintTable(cmd.OutOrStdout(), rows), verdict)
	}
	return cmd
}

func certificateRotateCommand() *cobra.Command {
	return nodeCommand("rotate", "Replace this node's certificates and their keys now; nothing restarts", 0, func(cmd *cobra.Command, node wire.Opener, _ []string) error {
		_, err := adminapi.RotateCertificates.Call(cmd.Context(), node, wire.None{})
		if err == nil {
			fmt.Fprintln(cmd.OutOrStdout(), "This node's certificates are new. Copies of the old ones work until they expire.")
		}
		return err
	})
}
