// Package node wires a node's components together, and starts them in order. Both roles start here: a server is
// an agent plus a control plane.
package node

import (
	"context"

	"rove/internal/base/version"
	"rove/internal/config"
	"rove/internal/host/netmon"
	"rove/internal/host/supervisor"
	"rove/internal/node/console"
	"rove/internal/node/daemon"
	"rove/internal/node/enrol"
	"rove/internal/node/preflight"
	"rove/internal/node/recovery"
	"rove/internal/store/backend"
	"rove/internal/store/etcd"
	"rove/internal/store/snapshots"
)

// Run runs a node until ctx ends, or the cluster will not have it.
func Run(ctx context.Context, c config.Config, out *console.Console) error {
	if c.RestorePath != "" {
		return recovery.Restore(ctx, c, out, recovery.Options{Confirm: recovery.UnlessAlive})
	}
	if err := daemon.AwaitDisks(ctx, c, out); err != nil || ctx.Err() != nil {
		return err
	}
	if !c.IsServer() && config.Promoted(c.DataDir) {
		return daemon.StartAgain() // the disk was not there yet when the settings were read
	}
	if err := recovery.Finish(ctx, c, out); err != nil || ctx.Err() != nil {
		return err
	}
	if run, err := guardUpgrade(ctx, c, out); !run {
		return err
	}
	if err := check(ctx, c); err != nil {
		return err
	}
	if c.ClusterReset {
		return recovery.Reset(ctx, c, out)
	}
	return daemon.Run(ctx, c, out, start)
}

// check returns why the node cannot start, and changes nothing.
func check(ctx context.Context, c config.Config) error {
	host, err := netmon.Await(ctx)
	if err != nil {
		return err
	}
	if err := preflight.Check(c, host); err != nil {
		return err
	}
	if err := enrol.Check(c); err != nil {
		return err
	}
	if err := version.This().Follows(snapshots.LastBuild(c.DataDir)); err != nil && c.IsServer() && enrol.Joined(c.DataDir) {
		return err
	}
	if err := enrol.CheckPin(ctx, c); err != nil {
		return err
	}
	// With a datastore, whether this server creates the cluster is known only once that answers.
	if enrol.MayCreate(c) {
		return preflight.CheckNewCluster(c, host)
	}
	return nil
}

// start is the order in which a node comes up. It stops in reverse.
func start(ctx context.Context, p *daemon.Process) error {
	c := p.Config
	if err := supervisor.ProtectFromOOM(); err != nil {
		p.Log.Info("rove and its components are not protected from the OOM killer", "error", err)
	}
	admin, err := startAdmin(p)
	if err != nil {
		return err
	}
	// Whatever is missing from here on is waited for, which must not hold up the machine's boot.
	daemon.NotifyReady()
	mayBeRefused := !c.IsServer() || len(c.Servers) > 0
	if !mayBeRefused {
		p.Go(p.UnpackAhead)
	}
	var server *serverBase
	if c.IsServer() {
		if server, err = openServer(ctx, p); err != nil {
			return err
		}
	}
	arrival, err := join(ctx, p, server, admin)
	if err != nil {
		return err
	}
	if mayBeRefused {
		p.Go(p.UnpackAhead)
	}
	m, err := connect(ctx, p, server, arrival)
	if err != nil {
		return err
	}
	m.openToMembers(admin.firewalls)
	admin.api.ServeLinks(m.mesh)
	m.startFrontend(ctx)
	var roles []role
	if c.IsServer() {
		plane, err := startControlPlane(ctx, m, server, arrival)
		if err != nil {
			return err
		}
		roles = append(roles, plane)
	}
	if c.RunsPods() {
		pods, err := startWorker(ctx, m)
		if err != nil {
			return err
		}
		roles = append(roles, pods)
	}
	if err := startChanges(m, admin, server, roles); err != nil {
		return err
	}
	return admin.serve(m, roles)
}

// serverBase is what a server has even before it belongs to a cluster.
type serverBase struct {
	port    *enrol.Port
	backend *backend.Backend
}

func openServer(ctx context.Context, p *daemon.Process) (*serverBase, error) {
	port, err := enrol.OpenPort(p)
	if err != nil {
		return nil, err
	}
	aside, err := etcd.FinishYielding(p.Config.DataDir)
	if err != nil {
		return nil, err
	}
	if aside != "" {
		p.Warn("This server's former data is set aside in %s; rove snapshot save --from opens it", aside)
	}
	b, err := p.OpenBackend(ctx)
	return &serverBase{port, b}, err
}

// join returns once the disk belongs to a cluster. server is nil on an agent.
func join(ctx context.Context, p *daemon.Process, server *serverBase, admin *admin) (arrival enrol.Outcome, err error) {
	joined := enrol.Joined(p.Config.DataDir)
	// A server with data does this only once it has saved a snapshot.
	if server == nil || !joined {
		if err := snapshots.RecordBuild(p.Config.DataDir); err != nil {
			return arrival, err
		}
	}
	if joined {
		return enrol.Outcome{Resumed: true}, nil
	}
	stop := openToJoin(p, admin.firewalls)
	defer stop()
	e := enrol.Enrolment{Config: p.Config, Key: p.Self.Key, Hints: admin.hints.Get, Conditions: p.Conditions, Console: p.Console, Fail: p.Fail}
	if server != nil {
		e.Gate = server.port.Gate
		e.Bootstrap = server.backend.Bootstrap
	}
	return e.Run(ctx)
}
