package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"rove/internal/cli/client"
	"rove/internal/cli/command"
	"rove/internal/config"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
)

func kubeconfigCommand() *cobra.Command {
	var server string
	var follows bool
	cmd := nodeCommand("kubeconfig", "Print an administrator's kubeconfig for another machine", 0, func(cmd *cobra.Command, node wire.Opener, _ []string) error {
		if server != "" {
			seed, err := config.ParseSeed(server)
			if err != nil {
				return command.Usage(cmd, err)
			}
			server = seed.Targets()[0]
		}
		k, err := adminapi.GetKubeconfig.Call(cmd.Context(), node, server)
		switch {
		case err != nil:
			return err
		case follows:
			if k.Text, err = client.FollowThrough(cmd.Context(), node, k.Text, k.Server); err != nil {
				return err
			}
		case !k.Lasts:
			command.Warn(cmd, []string{k.Server + " is where this server is now; for a kubeconfig that survives moves, add --follow, or give a server --tls-san NAME"})
		}
		command.Warn(cmd, k.Warnings)
		if k.Grant != "" {
			fmt.Fprintln(cmd.ErrOrStderr(), "To take this kubeconfig back: rove access revoke", k.Grant)
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), k.Text)
		return err
	})
	cmd.Flags().StringVar(&server, "server", "", "the `URL` to put in it (default: a tls-san, the VPN's address, a floating one, or the present one)")
	cmd.Flags().BoolVar(&follows, "follow", false, "make it follow the cluster through moves and the loss of servers; it then needs rove on that machine's PATH")
	return cmd
}
