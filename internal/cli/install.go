package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/cli/command"
	"rove/internal/cli/install"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/config"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
	"rove/internal/node/console"
	"rove/internal/node/enrol"
	"rove/internal/node/preflight"
	"rove/internal/store/etcd"
)

func needsRoot(what string) error {
	if os.Geteuid() != 0 {
		return fault.Errorf("rove needs root to %s", what).Remedy("run the command with sudo")
	}
	return nil
}

func installCommand(role cluster.Role) *cobra.Command {
	cmd := &cobra.Command{Use: string(role), Short: "Save these settings, and have systemd or OpenRC run rove " + string(role), Args: command.Takes(0)}
	noStart := cmd.Flags().Bool("no-start", false, "do not start it until the next boot")
	noEnable := cmd.Flags().Bool("no-enable", false, "do not start it, now or at boot")
	restart := cmd.Flags().Bool("restart", false, "restart it even if nothing has changed")
	resolve := settingFlags(cmd, role, config.Sources{Installed: install.SettingsFile(), Outdated: install.DropIn})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		resolved, err := resolve(role)
		if command.Warn(cmd, resolved.Warnings); err != nil {
			return err
		}
		if resolved.ClusterReset {
			return command.Usage(cmd, errors.New("cluster-reset is for one run, and would be saved for every start"))
		}
		if err := needsRoot("install itself"); err != nil {
			return err
		}
		want := install.Activation{Enable: !*noEnable, Start: !*noEnable && !*noStart, Restart: *restart}
		if want.Restart && !want.Start {
			return command.Usage(cmd, errors.New("--restart contradicts --no-start and --no-enable"))
		}
		checks := []error{preflight.CheckFiles(resolved.Config), enrol.Check(resolved.Config)}
		if want.Start {
			checks = append(checks, preflight.CheckKernel(resolved.Config)...)
		}
		if err := errors.Join(checks...); err != nil {
			return err
		}
		if err := enrol.CheckPin(cmd.Context(), resolved.Config); err != nil {
			return err
		}
		out := console.New(cmd.OutOrStdout())
		if err := install.Service(cmd.Context(), resolved, want, out); err != nil || !want.Start {
			return err
		}
		out.Say("\nNext:\n  rove status --wait 2m")
		return nil
	}
	return cmd
}

func stopCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "stop", Short: "Stop rove; its containers keep running", Args: command.Takes(0)}
	all := cmd.Flags().Bool("all", false, "stop the containers too")
	locate := dataDirFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		dir, out := locate(), console.New(cmd.OutOrStdout())
		if _, err := os.ReadDir(dir.Node()); errors.Is(err, os.ErrPermission) {
			return needsRoot("stop this node")
		}
		wasRunning := dir.Busy()
		if err := install.Stop(cmd.Context(), dir); err != nil {
			return err
		}
		switch {
		case !wasRunning:
			out.Done("No rove runs in %s", dir)
		case *all:
			out.Done("Stopped the rove in %s", dir)
		default:
			out.Done("Stopped the rove in %s; any pods keep running, and rove stop --all stops them", dir)
		}
		if !*all {
			return nil
		}
		err := install.StopContainers(cmd.Context(), dir)
		if err == nil {
			out.Done("None of its containers runs")
		}
		return err
	}
	return cmd
}

func prepareShutdownCommand() *cobra.Command {
	return &cobra.Command{
		Use: "prepare-shutdown", Short: "Stop the pods gracefully, as the host shuts down", Args: command.Takes(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := needsRoot("stop the pods"); err != nil {
				return err
			}
			if err := install.PrepareShutdown(cmd.Context()); err != nil {
				return err
			}
			console.New(cmd.OutOrStdout()).Done("The pods have stopped")
			return nil
		},
	}
}

func uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "uninstall", Short: "Leave the cluster, and undo what rove did to this machine", Args: command.Takes(0)}
	flags := cmd.Flags()
	yes, dryRun := flags.BoolP("yes", "y", false, "do not ask for confirmation"), flags.Bool("dry-run", false, "only say what would be done")
	purge := flags.Bool("purge", false, "delete volumes, snapshots, manifests, image archives and data that was set aside in the data directory too")
	force := flags.Bool("force", false, "continue even if this node cannot leave the cluster")
	dataDirFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := needsRoot("uninstall itself"); err != nil {
			return err
		}
		c, out := settingsOf(cmd).Config, console.New(cmd.OutOrStdout())
		plan, err := install.PlanRemoval(c, *purge)
		if err != nil {
			return err
		}
		if enrol.Joined(c.DataDir) {
			plan.Steps = append([]install.Step{{What: "Leave the cluster; with its last server, that ends", Do: func(ctx context.Context) error {
				return leave(ctx, c.DataDir, *force, out)
			}}}, plan.Steps...)
		}
		if *dryRun || !*yes {
			for _, step := range plan.Steps {
				out.Say(" - %s", step.What)
			}
		}
		if plan.Kept != nil {
			out.Say("These stay, unless you give --purge: %s", strings.Join(plan.Kept, ", "))
		}
		if plan.Foreign != nil {
			out.Say("These stay, since rove did not make them: %s", someOf(plan.Foreign))
		}
		if *dryRun {
			return nil
		}
		if !*yes && !command.Confirmed(cmd, "") {
			return fault.Errorf("nothing was uninstalled").Remedy("answer yes, or give --yes")
		}
		for _, step := range plan.Steps {
			if err := step.Do(cmd.Context()); err != nil {
				return fmt.Errorf("%s: %w", step.What, err)
			}
			out.Done("%s", step.What)
		}
		for _, point := range plan.Mounted {
			out.Warn("%s stays, since something is mounted there", point)
		}
		return nil
	}
	return cmd
}

// someOf lists paths, or the first few of many.
func someOf(paths []string) string {
	const few = 10
	if len(paths) <= few {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:few], ", "), len(paths)-few)
}

// memberName returns the name of the node in dir, or nothing if its disk does not say.
func memberName(dir datadir.Dir) string {
	membership, _ := fsutil.Load[cluster.Membership](dir.Membership())
	claim, _ := membership.MembershipCert.Open(membership.Trust.CA)
	return claim.Name
}

func leave(ctx context.Context, dir datadir.Dir, force bool, out *console.Console) error {
	byHand := "on a server that stays, run rove node remove " + cmp.Or(memberName(dir), "NAME")
	leaving, err := adminapi.Leave.Call(ctx, controlSocket(dir), wire.None{})
	// A node exits on hearing that it was removed, and until then etcd may need its vote.
	for began := time.Now(); err == nil && leaving && dir.Busy(); {
		if !observe.Sleep(ctx, 100*time.Millisecond) || time.Since(began) > time.Minute {
			err = errors.New("the cluster has not confirmed the removal")
		}
	}
	roster, _ := fsutil.Load[cluster.Roster](dir.Roster())
	votes := etcd.HasData(dir) && len(roster.Servers()) > 1 && !identity.Fenced(dir.Node())
	switch cause, _ := fault.Split(fmt.Sprint(err)); {
	case err == nil:
	case force || errors.Is(err, errNotRunning) && !votes:
		out.Warn("%s, so the cluster may still list this node: %s", cause, byHand)
	default:
		return fault.Errorf("%w", err).Remedy("the other nodes may need this one; mend that, or give --force and then, %s", byHand)
	}
	return nil
}
