// Package cli is rove's commands, and their output.
package cli

import (
	"context"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/grpc/grpclog"

	"rove/internal/cli/client"
	"rove/internal/cli/command"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/kube"
	"rove/internal/node/upgrade"
	"rove/internal/node/upgrade/program"
)

// Main runs what os.Args asks for, and returns the exit status.
func Main() int {
	name := filepath.Base(os.Args[0])
	switch {
	case name == program.Describer:
		return upgrade.Describe()
	case isTool(name):
		return command.Report(runTool(name, os.Args))
	case len(os.Args) > 1 && isTool(os.Args[1]):
		return command.Report(runTool(os.Args[1], os.Args[1:]))
	}

	kube.FollowRenewals()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends rove at once
	// gRPC would warn of every try at a socket that is not there yet.
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))
	// Cobra adopts the global flags, where Kubernetes has put a --version that does nothing here.
	pflag.CommandLine = pflag.NewFlagSet(name, pflag.ContinueOnError)
	root := newRoot()
	root.SetArgs(joinSwitches(hideSecrets(os.Args[1:])))
	return command.Report(root.ExecuteContext(ctx))
}

func newRoot() *cobra.Command {
	commands := []*cobra.Command{
		runCommand(cluster.Server, "Run a server: create a cluster, or join one with --server"),
		runCommand(cluster.Agent, "Run an agent, which joins a cluster and runs pods"),
		command.Group("install", "Run rove as a service", installCommand(cluster.Server), installCommand(cluster.Agent)),
		stopCommand(), prepareShutdownCommand(), uninstallCommand(), doctorCommand(), kubeconfigCommand(),
		command.Group("certificate", "Check and rotate this node's certificates", certificateCheckCommand(), certificateRotateCommand()),
		command.Group("token", "Manage join tokens", tokenCreateCommand(), tokenListCommand(), tokenDeleteCommand(), tokenRotateCommand()),
		snapshotCommand(),
		command.Group("node", "Manage the cluster's nodes", nodeRemoveCommand()),
		command.Group("peer", "Help this node find the others", peerHintCommand()),
		command.Group("config", "Show and check settings", configShowCommand(), configCheckCommand()),
		resetCommand(),
	}
	for name, short := range tools {
		// Main runs these before cobra sees them. They are here for the help.
		commands = append(commands, &cobra.Command{Use: name, Short: short, Run: func(*cobra.Command, []string) {}})
	}
	root := command.Root(append(commands, client.Commands(localNode)...)...)
	addExamples(root)
	groupFlagsInHelp(root)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if flag, unknown := strings.CutPrefix(err.Error(), "unknown flag: --"); unknown && cmd.Flags().Lookup("node-name") != nil {
			if _, lookupErr := config.Lookup(flag); lookupErr != nil {
				err = lookupErr
			}
		}
		return command.Usage(cmd, err)
	})
	return root
}
