// Package client holds the commands that work on any machine, with a kubeconfig. It builds for Linux, macOS and Windows,
// so it imports nothing that only a node can run.
package client

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"rove/internal/cli/command"
)

// Main runs the program for laptops, and returns the exit status.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends rove at once
	root := command.Root(Commands(nil)...)
	command.LendExamples(root)
	return command.Report(root.ExecuteContext(ctx))
}

// Commands returns them all. local is nil in a program that can be no node.
func Commands(local Local) []*cobra.Command {
	return slices.Concat(findingCommands(), viewingCommands(local), changingCommands(local))
}
