package cli

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"gopkg.in/natefinch/lumberjack.v2"

	"rove/internal/base/fault"
	"rove/internal/base/gctune"
	"rove/internal/cli/command"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/node"
	"rove/internal/node/console"
	"rove/internal/node/daemon"
	"rove/internal/node/enrol"
)

func runCommand(role cluster.Role, short string) *cobra.Command {
	cmd := &cobra.Command{Use: string(role), Short: short, Args: command.Takes(0)}
	resolve := settingFlags(cmd, role, config.Sources{})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		resolved, err := resolve(role)
		screen := cmd.OutOrStdout()
		if !console.IsJournal(os.Stdout) {
			screen = console.Timed(screen)
		}
		if resolved.LogFile != "" && err == nil {
			file := &lumberjack.Logger{Filename: resolved.LogFile, MaxSize: 10, MaxBackups: 2}
			defer file.Close()
			if _, err := file.Write(nil); err != nil {
				return fault.Usagef("log: %w", err).Remedy("name a file that can be written")
			}
			screen = io.MultiWriter(screen, console.Timed(file))
			if !resolved.LogToConsole {
				screen = console.Timed(file)
			}
		}
		out := console.New(screen)
		for _, warning := range resolved.Warnings {
			out.Warn("%s", warning)
		}
		if err != nil {
			return err
		}
		gctune.Govern(10 * time.Millisecond)
		daemon.AbortOnCrash()
		return node.Run(cmd.Context(), resolved.Config, out)
	}
	return cmd
}

func resetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "reset --identity", Short: "Give a stopped node a new identity, so that it can join as a new node", Args: command.Takes(0)}
	identity := cmd.Flags().Bool("identity", false, "forget this node's key and its cluster")
	newCluster := cmd.Flags().Bool("new-cluster", false, "let this server create a cluster, although it has known another that may still run")
	locate := dataDirFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !*identity && !*newCluster {
			return command.Usage(cmd, errors.New("say what to reset: --identity"))
		}
		dir, out := locate(), console.New(cmd.OutOrStdout())
		if *identity {
			kept, err := enrol.ResetIdentity(dir)
			if err != nil {
				return err
			}
			if kept != "" {
				out.Say("The server's keys and data were moved to %s. Delete that once you do not need them.", kept)
			}
			out.Say("This node now has no identity. Start it with --server and --token to join a cluster.")
		}
		if !*newCluster {
			if enrol.Held(dir) {
				out.Say("It will not create a cluster, since its old one may still run. To let it, run: rove reset --new-cluster")
			}
			return nil
		}
		if err := enrol.AllowNewCluster(dir); err != nil {
			return err
		}
		out.Say("This server may create a cluster, unless it finds one that knows its token.")
		return nil
	}
	return cmd
}
