// Package recovery rebuilds a cluster on a stopped server: from a snapshot, or from the server's own data.
package recovery

import (
	"cmp"
	"context"

	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/kube/component"
	"rove/internal/node/console"
	"rove/internal/node/daemon"
	"rove/internal/node/enrol"
	"rove/internal/node/status"
	"rove/internal/store/backend"
	"rove/internal/store/restore"
	"rove/internal/store/snapshots"
)

// Restore restores the snapshot that c names, if confirm agrees. Nothing is touched before that.
func Restore(ctx context.Context, c config.Config, out *console.Console, confirm func(restore.Snapshot) error) error {
	stores, err := snapshots.NewStores(c)
	if err != nil {
		return err
	}
	secret, err := enrol.ServerSecret(c)
	if err != nil {
		return err
	}
	snapshot, err := restore.Verify(ctx, stores.Find(c.RestorePath), secret)
	if err != nil {
		return err
	}
	if c.SkipVolumes {
		snapshot.Volumes.Skip()
	}
	if err := fits(c, snapshot); err != nil {
		return err
	}
	if err := confirm(snapshot); err != nil {
		return err
	}
	return run(ctx, c, out, func(ctx context.Context, r rebuilder) error { return r.restore(ctx, snapshot) })
}

func fits(c config.Config, snapshot restore.Snapshot) error {
	return cmp.Or(
		version.This().Reads(version.Build{Kubernetes: snapshot.Header.Kubernetes}),
		snapshot.Fits(c.DataDir, c.Cluster),
		c.DataDir.Check(),
		enrol.CheckJoined(c),
	)
}

// rebuilder is a process that has its datastore, and runs nothing else.
type rebuilder struct {
	*daemon.Process
	backend *backend.Backend
}

func run(ctx context.Context, c config.Config, out *console.Console, work func(context.Context, rebuilder) error) error {
	return daemon.Run(ctx, c, out, func(ctx context.Context, p *daemon.Process) error {
		p.Go(func(ctx context.Context) { status.ShowConditions(ctx, out, p.Conditions) })
		b, err := p.OpenBackend(ctx)
		if err != nil {
			return err
		}
		return cmp.Or(work(ctx, rebuilder{p, b}), daemon.ErrFinished)
	})
}

func (r rebuilder) restore(ctx context.Context, snapshot restore.Snapshot) error {
	name, err := enrol.KeptName(r.Config, r.Self.Key.ID())
	if err != nil {
		return err
	}
	if !r.backend.Embedded() {
		if err := r.backend.Persist(ctx, "restoring", r.datastoreAnswers); err != nil {
			return err
		}
	}
	target := restore.Target{
		Node:     component.Node{Config: r.Config, Store: r.Store},
		Self:     cluster.Applicant{Key: r.Self.Key.PublicKey(), Name: name, Role: cluster.Server},
		Children: r.Children,
		Store:    r.backend.Client,
		Close:    r.Children.Stop,
	}
	if err := snapshot.Into(ctx, target); err != nil {
		return err
	}
	if err := snapshots.RecordBuild(r.Config.DataDir); err != nil {
		return err
	}
	r.Console.Done("%s is now the only server of cluster %s, with %d objects in %s", name, snapshot.Header.Cluster, snapshot.Entries, r.Store)
	r.tellVolumes(snapshot.Volumes, name)
	r.Console.Say("\nStart it as usual. On each other server, run rove reset --identity and join again.")
	return nil
}

func (r rebuilder) datastoreAnswers(ctx context.Context) error {
	_, err := r.backend.Client.Revision(ctx)
	return err
}
