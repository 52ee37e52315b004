package client

import (
	"github.com/spf13/cobra"

	"rove/internal/cli/change"
	"rove/internal/mesh/wire"
)

// changingCommands are those that change the whole cluster.
func changingCommands(local Local) []*cobra.Command {
	return change.Commands(func(cmd *cobra.Command) wire.Opener { return Target(cmd, local) })
}
