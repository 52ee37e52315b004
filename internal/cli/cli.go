// Package cli is rove's commands, and their output.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rove/internal/base/fault"
	"rove/internal/base/gctune"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/kube"
)

// Programs are the upstream programs inside the binary, by name. Each reads os.Args.
type Programs map[string]func() (exitStatus int)

// Main runs what os.Args asks for, and returns the exit status.
func Main(programs Programs) int {
	kube.FollowRenewals()
	name := filepath.Base(os.Args[0])
	if len(os.Args) > 1 && isTool(os.Args[1]) && programs[name] == nil {
		name, os.Args = os.Args[1], os.Args[1:]
	}
	if isTool(name) {
		if err := prepareTool(name); err != nil {
			return report(err)
		}
	}
	if program := programs[name]; program != nil {
		// Otherwise ps and top would call every component "exe".
		_ = os.WriteFile("/proc/self/comm", []byte(name), 0)
		if !isTool(name) {
			gctune.Govern()
		}
		return program()
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends rove at once
	// Cobra adopts the global flags, where Kubernetes has put a --version that does nothing here.
	pflag.CommandLine = pflag.NewFlagSet(name, pflag.ContinueOnError)
	root := newRoot()
	root.SetArgs(joinSwitches(hideSecrets(os.Args[1:])))
	return report(root.ExecuteContext(ctx))
}

// errReported is a failure that the command's own output has explained.
var errReported = errors.New("reported")

func report(err error) int {
	if err != nil && !errors.Is(err, errReported) {
		fmt.Fprintln(os.Stderr, "rove:", err)
	}
	return fault.ExitStatus(err)
}

func newRoot() *cobra.Command {
	root := group("rove", "Kubernetes that keeps working when the network does not stay put",
		runCommand(cluster.Server, "Run a server: create a cluster, or join one with --server"),
		runCommand(cluster.Agent, "Run an agent, which joins a cluster and runs pods"),
		group("install", "Run rove as a service", installCommand(cluster.Server), installCommand(cluster.Agent)),
		stopCommand(), prepareShutdownCommand(), uninstallCommand(), statusCommand(), doctorCommand(), kubeconfigCommand(),
		group("certificate", "Check and rotate this node's certificates", certificateCheckCommand(), certificateRotateCommand()),
		group("token", "Manage join tokens", tokenCreateCommand(), tokenListCommand(), tokenDeleteCommand(), tokenRotateCommand()),
		snapshotCommand(),
		group("node", "Manage the cluster's nodes", nodeRemoveCommand()),
		group("peer", "Help this node find the others", peerHintCommand()),
		group("config", "Show and check settings", configShowCommand(), configCheckCommand()),
		resetCommand(),
		versionCommand(),
	)
	for name, short := range tools {
		// Main runs these before cobra sees them. They are here for the help.
		root.AddCommand(&cobra.Command{Use: name, Short: short, Run: func(*cobra.Command, []string) {}})
	}
	addVersionFlag(root)
	addExamples(root)
	groupFlagsInHelp(root)
	root.SilenceErrors = true
	root.SilenceUsage = true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if flag, unknown := strings.CutPrefix(err.Error(), "unknown flag: --"); unknown && cmd.Flags().Lookup("node-name") != nil {
			if _, lookupErr := config.Lookup(flag); lookupErr != nil {
				err = lookupErr
			}
		}
		return usage(cmd, err)
	})
	return root
}

func group(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use: name, Short: short, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return cmd.Help()
			}
			if nearest := cmd.SuggestionsFor(args[0]); len(nearest) > 0 {
				return usage(cmd, fmt.Errorf("there is no command %q; the nearest is %s", args[0], nearest[0]))
			}
			return usage(cmd, fmt.Errorf("there is no command %q", args[0]))
		},
	}
	cmd.AddCommand(commands...)
	return cmd
}

// allCommands returns a command and all below it.
func allCommands(cmd *cobra.Command) []*cobra.Command {
	all := []*cobra.Command{cmd}
	for _, member := range cmd.Commands() {
		all = append(all, allCommands(member)...)
	}
	return all
}

func usage(cmd *cobra.Command, err error) error {
	return fault.Usagef("%w", err).Remedy("see %s --help", cmd.CommandPath())
}

// takes demands this many arguments. It does not repeat a stray one, which may be a secret.
func takes(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return usage(cmd, fmt.Errorf("%d arguments were given besides flags, and the form is: %s", len(args), cmd.UseLine()))
		}
		return nil
	}
}
