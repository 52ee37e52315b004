package client

import "github.com/spf13/cobra"

// viewingCommands are those that show the whole cluster, and say who may see it.
func viewingCommands(local Local) []*cobra.Command {
	return []*cobra.Command{
		statusCommand(local), DoctorCommand(local, nil), logsCommand(local), historyCommand(local), snapshotsCommand(local),
		uiCommand(local), accessCommand(local), prometheusCommand(local),
	}
}
