package node

import (
	"context"
	"errors"
	"fmt"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
	"rove/internal/node/console"
	"rove/internal/node/daemon"
	"rove/internal/node/enrol"
	"rove/internal/node/upgrade"
	"rove/internal/node/upgrade/rollout"
	"rove/internal/store/datastore"
	"rove/internal/store/snapshots"
)

// guardUpgrade tries a new build, if one is staged, and reports whether this process is to run the node after all.
func guardUpgrade(ctx context.Context, c config.Config, out *console.Console) (run bool, _ error) {
	if daemon.Guarded() || c.ClusterReset {
		return true, nil
	}
	installed, err := daemon.Installed()
	if err != nil {
		return false, err
	}
	ask := func(ctx context.Context) error {
		s, err := adminapi.GetStatus.Call(ctx, wire.Socket(c.DataDir.ControlSocket()), wire.None{})
		if err != nil {
			return fmt.Errorf("%w: %w", upgrade.ErrNoAnswer, err)
		}
		return unreadiness(s)
	}
	sequel, err := upgrade.Guard{
		Dir: c.DataDir, Node: enrol.MemberID(c.DataDir), Installed: installed, CommandLine: daemon.CommandLine(),
		Ready: ask, Steady: 10 * time.Second, Console: out, Started: daemon.NotifyReady,
	}.Run(ctx)
	if sequel == upgrade.StartAgain && err == nil {
		return false, daemon.StartAgain()
	}
	return sequel == upgrade.RunNode && err == nil && ctx.Err() == nil, err
}

func unreadiness(s adminapi.Status) error {
	if s.Ready {
		return nil
	}
	for _, condition := range s.Conditions {
		if condition.Blocks {
			cause, _ := fault.Split(condition.Message)
			return errors.New(cause)
		}
	}
	return errors.New("it is starting")
}

// startUpgrades gives the node its part in rove upgrade. plane is nil on an agent.
func startUpgrades(m *member, a *admin, server *serverBase, plane *plane) (*upgrade.Installer, error) {
	installed, err := daemon.Installed()
	if err != nil {
		return nil, err
	}
	links := &upgrade.Links{Mesh: m.mesh}
	installer := &upgrade.Installer{
		Dir: m.Config.DataDir, Self: m.spec.Member, Boots: m.Self.Lineage.Count, Disabled: m.Config.DisableUpgrade,
		Installed: installed, Running: "/proc/self/exe", Servers: links.Files(), Confirm: links.Confirm, Restart: m.Restart, Log: m.Log,
		Spare: func(context.Context) error { return nil },
		Ready: func(ctx context.Context) error {
			s, err := a.reporter.Status(ctx, wire.None{})
			return errors.Join(err, unreadiness(s))
		},
	}
	links.Installer = installer
	wants := func(context.Context, cluster.Digest) bool { return false }
	if plane == nil {
		onlyServers(a.api, string(rollout.Upload), string(rollout.Start), string(rollout.Status), string(rollout.Cancel))
	} else {
		coordinator := startCoordinator(m, server, plane, links)
		coordinator.Register(a.api)
		wants = coordinator.Wants
		installer.Confirm = func(ctx context.Context, id string) error { return coordinator.Confirm(ctx, id, m.spec.Member.ID()) }
		installer.Spare = func(ctx context.Context) error {
			if err := links.OthersSteady(ctx); err != nil {
				return err
			}
			return plane.keeper.Spare(ctx)
		}
	}
	links.ServeInstaller()
	m.Go(installer.Run)
	sweep := func(ctx context.Context) error {
		return installer.Sweep(func(d cluster.Digest) bool { return wants(ctx, d) })
	}
	m.Go(observe.Loop{Every: 10 * time.Minute, Step: sweep, Report: m.Conditions.Retrying("the files of upgrades")}.Run)
	return installer, nil
}

func startCoordinator(m *member, server *serverBase, plane *plane, links *upgrade.Links) *upgrade.Coordinator {
	doc := datastore.NewPassingDoc[rollout.Rollout](server.backend.Client, m.disk.Record, "rollout")
	coordinator := &upgrade.Coordinator{
		Rollout: doc, Roster: plane.docs.Roster, Nodes: links, Leads: links.Leads(), Files: upgrade.Files(m.Config.DataDir),
		Conditions: m.Conditions, History: historyOf(m.Process), Log: m.Log,
		Snapshot: func(ctx context.Context) ([]string, error) {
			return snapshots.Service{Taker: plane.taker}.SaveNamed(ctx, snapshots.BeforeUpgradeName)
		},
	}
	links.ServeCoordinator(coordinator)
	m.Go(func(ctx context.Context) { doc.Follow(ctx, func(error) {}) })
	m.Reconcile("the upgrade", coordinator.Run)
	return coordinator
}
