package client

import (
	"fmt"

	"github.com/spf13/cobra"

	"rove/internal/base/fault"
	"rove/internal/cli/command"
	"rove/internal/cli/ui"
	"rove/internal/mesh/report"
)

func uiCommand(local Local) *cobra.Command {
	cmd := &cobra.Command{Use: "ui", Short: "Serve a page on this machine that shows the nodes, their paths, problems and history", Args: command.Takes(0)}
	command.AddExample(cmd, "Print the page's URL, and serve it until Ctrl-C", "rove ui")
	command.AddExample(cmd, "Use a fixed port, as for ssh -L", "rove ui --port 8642")
	server := Target(cmd, local)
	port := cmd.Flags().Uint16("port", 0, "the `PORT` on 127.0.0.1 (default: any that is free)")
	asJSON := command.OutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// A wrong kubeconfig is better told here than on the page.
		if _, err := report.Members(cmd.Context(), server); err != nil {
			return err
		}
		page, err := ui.Listen(server, *port)
		if err != nil {
			return fault.Errorf("%w", err).Remedy("give another --port, or none")
		}
		if *asJSON {
			err = command.PrintJSON(cmd, map[string]string{"url": page.URL()})
		} else {
			fmt.Fprintln(cmd.ErrOrStderr(), "Open this, and keep it to yourself. Ctrl-C ends the page.")
			_, err = fmt.Fprintln(cmd.OutOrStdout(), page.URL())
		}
		if err != nil {
			return err
		}
		return page.Serve(cmd.Context())
	}
	return cmd
}
