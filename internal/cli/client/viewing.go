package client

import "github.com/spf13/cobra"

// viewingCommands are those that show the whole cluster.
func viewingCommands(Local) []*cobra.Command { return nil }
