package client

import "github.com/spf13/cobra"

// changingCommands are those that change the whole cluster.
func changingCommands(Local) []*cobra.Command { return nil }
