package client

import "github.com/spf13/cobra"

// findingCommands are those that find the cluster.
func findingCommands() []*cobra.Command { return []*cobra.Command{connectCommand(), discoverCommand()} }
