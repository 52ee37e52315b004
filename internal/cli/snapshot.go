package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"rove/internal/base/fault"
	"rove/internal/cli/client"
	"rove/internal/cli/command"
	"rove/internal/cli/install"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
	"rove/internal/node/console"
	"rove/internal/node/recovery"
	"rove/internal/store/restore"
	"rove/internal/store/snapshots"
)

func snapshotCommand() *cobra.Command {
	cmd := command.Group("snapshot", "Save and restore the cluster's data",
		snapshotSaveCommand(), snapshotListCommand(), snapshotPruneCommand(), snapshotDeleteCommand(), snapshotRestoreCommand())
	cmd.Aliases = []string{"etcd-snapshot"}
	return cmd
}

// storeCommand returns a command that takes the snapshot settings, which replace the server's for that one
// call. As in k3s, they may be shortened: --s3-bucket, --dir, --name.
func storeCommand(use, short string, arguments int, run func(*cobra.Command, wire.Opener, snapshots.Request) error) *cobra.Command {
	var given []config.Flag
	cmd := nodeCommand(use, short, arguments, func(cmd *cobra.Command, node wire.Opener, args []string) error {
		for i, flag := range given {
			// The server's working directory is not this command's.
			if name, _ := config.Lookup(flag.Name); name.IsPath || name.Setting.Placeholder == "PATH" {
				given[i].Value, _ = filepath.Abs(flag.Value)
			}
		}
		return run(cmd, node, snapshots.Request{Settings: given, File: strings.Join(args, "")})
	})
	cmd.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.TrimPrefix(strings.TrimPrefix(name, "etcd-"), "snapshot-"))
	})
	for _, name := range config.Names() {
		if strings.HasPrefix(name.Text, "etcd-s") && !strings.HasSuffix(name.Text, "-cron") && name.Setting.Class == config.Honoured {
			flag := settingFlag(name, &given)
			flag.DefValue = ""
			cmd.Flags().AddFlag(flag)
		}
	}
	return cmd
}

func printEach(cmd *cobra.Command, verb string, locations []string, err error) error {
	for _, location := range locations {
		fmt.Fprintln(cmd.OutOrStdout(), verb, location)
	}
	return err
}

func snapshotSaveCommand() *cobra.Command {
	var output, from string
	cmd := storeCommand("save", "Take a snapshot now", 0, func(cmd *cobra.Command, node wire.Opener, r snapshots.Request) (err error) {
		if output != "" {
			if r.File, err = filepath.Abs(output); err != nil {
				return err
			}
		}
		if cmd.Flags().Changed("from") {
			saved, err := recovery.SaveFolder(cmd.Context(), settingsOf(cmd).Config, console.New(cmd.ErrOrStderr()), from, r)
			return printEach(cmd, "Saved", saved, err)
		}
		saved, err := adminapi.SaveSnapshot.Call(cmd.Context(), node, r)
		printVolumes(cmd.OutOrStdout(), saved.Volumes)
		return printEach(cmd, "Saved", saved.Locations, cmp.Or(err, saved.Incomplete()))
	})
	cmd.Flags().StringVar(&output, "output", "", "write it to this `FILE` only")
	cmd.Flags().StringVar(&from, "from", "", "save the data in this `FOLDER`, which rove has set aside; rove need not be running")
	return cmd
}

func snapshotPruneCommand() *cobra.Command {
	return storeCommand("prune", "Delete all but this server's newest snapshots of each name", 0, func(cmd *cobra.Command, node wire.Opener, r snapshots.Request) error {
		deleted, err := adminapi.PruneSnapshots.Call(cmd.Context(), node, r)
		return printEach(cmd, "Deleted", deleted, err)
	})
}

func snapshotDeleteCommand() *cobra.Command {
	return storeCommand("delete NAME", "Delete a snapshot", 1, func(cmd *cobra.Command, node wire.Opener, r snapshots.Request) error {
		deleted, err := adminapi.DeleteSnapshot.Call(cmd.Context(), node, r)
		return printEach(cmd, "Deleted", deleted, err)
	})
}

func snapshotListCommand() *cobra.Command {
	var asJSON *command.JSONFlag
	var elsewhere func() (server wire.Opener, named bool)
	cmd := storeCommand("list", "List every server's snapshots, and which token each needs", 0, func(cmd *cobra.Command, node wire.Opener, r snapshots.Request) error {
		server, named := elsewhere()
		if named && len(r.Settings) > 0 {
			return command.Usage(cmd, errors.New("the settings of snapshots are for this machine only"))
		}
		if named {
			return client.ListSnapshots(cmd, server, bool(*asJSON))
		}
		if len(r.Settings) == 0 {
			// A server that has no cluster yet, or is of an older version, speaks only for itself.
			if _, err := report.Members(cmd.Context(), node); err == nil {
				return client.ListSnapshots(cmd, node, bool(*asJSON))
			}
		}
		found, err := adminapi.ListSnapshots.Call(cmd.Context(), node, r)
		if errors.Is(err, errNotRunning) { // which is when a list is needed most
			found, err = listUnaided(cmd, r)
		}
		if err != nil {
			return err
		}
		return client.PrintSnapshots(cmd, found, bool(*asJSON))
	})
	cmd.Aliases = []string{"ls"}
	asJSON = command.OutputFlag(cmd)
	elsewhere = client.Elsewhere(cmd)
	return cmd
}

func listUnaided(cmd *cobra.Command, r snapshots.Request) ([]snapshots.Info, error) {
	c, err := settingsOf(cmd).With(r.Settings)
	if err != nil {
		return nil, err
	}
	if c.S3.InSecret() {
		command.Warn(cmd, []string{"S3 is left out, since " + snapshots.ErrSecretUnread.Error()})
	}
	stores, err := snapshots.NewStores(c)
	if err != nil {
		return nil, err
	}
	return stores.List(cmd.Context())
}

func snapshotRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "restore FILE", Short: "Rebuild the cluster from a snapshot, with this server, which must be stopped or new, as its only server", Args: command.Takes(1)}
	yes := cmd.Flags().BoolP("yes", "y", false, "do not ask for confirmation")
	skipVolumes := cmd.Flags().Bool("skip-volumes", false, "restore no volume's data, even if the snapshot has it")
	var options recovery.Options
	cmd.Flags().BoolVar(&options.DryRun, "dry-run", false, "check the snapshot, say what a restore would do, and change nothing")
	cmd.Flags().BoolVar(&options.Isolated, "isolated", false, "make a separate cluster with the snapshot's objects, which leaves the live one alone")
	resolve := settingFlags(cmd, cluster.Server, config.Sources{Installed: install.SettingsFile()})
	options.Verified = func(s restore.Snapshot) { printVolumes(cmd.OutOrStdout(), s.Volumes) }
	options.Confirm = func(alive bool) error {
		warning := ""
		if alive {
			warning = "This takes the cluster from its running servers. To rehearse, give --isolated instead.\n"
		}
		if *yes || command.Confirmed(cmd, warning) {
			return nil
		}
		return fault.Errorf("nothing was restored").Remedy("answer yes, or give --yes")
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		resolved, err := resolve(cluster.Server)
		if err != nil {
			return err
		}
		resolved.ClusterReset = true
		resolved.RestorePath = args[0]
		resolved.SkipVolumes = *skipVolumes
		return recovery.Restore(cmd.Context(), resolved.Config, console.New(cmd.OutOrStdout()), options)
	}
	return cmd
}
