// Package recovery rebuilds a cluster on a stopped server: from a snapshot, or from the server's own data.
package recovery

import (
	"cmp"
	"context"
	"io"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/config"
	"rove/internal/kube/component"
	"rove/internal/node/console"
	"rove/internal/node/daemon"
	"rove/internal/node/enrol"
	"rove/internal/node/status"
	"rove/internal/store/archive"
	"rove/internal/store/backend"
	"rove/internal/store/datastore"
	"rove/internal/store/restore"
	"rove/internal/store/snapshots"
)

// Options say how to restore.
type Options struct {
	// DryRun stops once the plan has been described. It works beside a running rove.
	DryRun bool
	// Isolated makes a cluster of its own, which leaves the snapshot's alone.
	Isolated bool
	// Verified, if set, is shown the snapshot once that is known to be whole.
	Verified func(restore.Snapshot)
	// Confirm may forbid the restore. It is told whether a server of the cluster is running.
	Confirm func(alive bool) error
}

// UnlessAlive is the Confirm of a command that cannot ask.
func UnlessAlive(alive bool) error {
	if !alive {
		return nil
	}
	return fault.Errorf("the cluster is alive, so nothing was restored").
		Remedy("stop its servers first, or run rove snapshot restore FILE: with --isolated to rehearse, or with --yes to take the cluster from them")
}

// Restore restores the snapshot that c names. Nothing is touched until that is confirmed.
func Restore(ctx context.Context, c config.Config, out *console.Console, o Options) error {
	stores, err := snapshots.NewStores(c)
	if err != nil {
		return err
	}
	snapshot, err := verify(ctx, c, stores.Find(c.RestorePath))
	if err != nil {
		return err
	}
	if c.SkipVolumes {
		snapshot.Volumes.Skip()
	}
	describeSnapshot(out, snapshot)
	if o.Verified != nil {
		o.Verified(snapshot)
	}
	if err := fits(c, snapshot, o); err != nil {
		return err
	}
	intent, found, err := prepare(ctx, c, snapshot, o.Isolated)
	if err != nil {
		return err
	}
	plan, err := snapshot.Preview(c.DataDir, intent)
	if err != nil {
		return err
	}
	describePlan(out, c, intent, plan)
	warnOfMoves(out, snapshot.Volumes, plan.Roster)
	warnAlive(out, found)
	if o.DryRun {
		if c.DataDir.Busy() {
			out.Warn("rove is running on %s, and has to be stopped first", c.DataDir)
		}
		out.Say("This was a dry run, so nothing was changed.")
		return nil
	}
	if err := o.Confirm(len(found.servers) > 0); err != nil {
		return err
	}
	return run(ctx, c, out, func(ctx context.Context, r rebuilder) error {
		// The disk may have joined a cluster while the question stood.
		if err := snapshot.Fits(c.DataDir, c.Cluster, o.Isolated); err != nil {
			return err
		}
		return r.restore(ctx, snapshot, intent)
	})
}

// verify reads a whole snapshot, with whichever token it needs of those that were given or kept.
func verify(ctx context.Context, c config.Config, open func(context.Context) (io.ReadCloser, error)) (restore.Snapshot, error) {
	file, err := open(ctx)
	if err != nil {
		return restore.Snapshot{}, err
	}
	header, err := archive.ReadHeader(file)
	file.Close()
	if err != nil {
		return restore.Snapshot{}, err
	}
	secret, kept := datastore.KnownSecrets(c.DataDir)[header.Token]
	if !kept {
		if secret, err = enrol.ServerSecret(c); err != nil {
			return restore.Snapshot{}, err
		}
	}
	return restore.Verify(ctx, open, secret)
}

func fits(c config.Config, snapshot restore.Snapshot, o Options) error {
	if fsutil.Exists(c.DataDir.Resetting()) {
		return fault.Errorf("a reset of this node's identity was begun and not finished").Remedy("run rove reset --identity again")
	}
	var usable error
	if !o.DryRun || !c.DataDir.Busy() {
		usable = c.DataDir.Check()
	}
	return cmp.Or(
		version.This().Reads(version.Build{Kubernetes: snapshot.Header.Kubernetes}),
		snapshot.Fits(c.DataDir, c.Cluster, o.Isolated),
		usable,
		enrol.CheckPrograms(c.DataDir),
		enrol.CheckJoined(c),
	)
}

// prepare decides who the restored server is, and finds out whom it has to outrank.
func prepare(ctx context.Context, c config.Config, snapshot restore.Snapshot, isolated bool) (in restore.Intent, found findings, err error) {
	in = restore.Intent{Key: identity.NewKey(), Isolated: isolated}
	if in.Name, err = serverName(c, in.Key.ID()); err != nil || isolated {
		return in, found, err
	}
	found, err = lookAround(ctx, c, snapshot.Manifest)
	in.Epoch = found.epoch
	return in, found, err
}

// serverName returns the name that this disk has joined under, or else the one that a node with this ID would ask for.
func serverName(c config.Config, id identity.ID) (string, error) {
	membership, _ := fsutil.Load[cluster.Membership](c.DataDir.Membership())
	if claim, err := membership.MembershipCert.Open(membership.Trust.CA); err == nil {
		return claim.Name, nil
	}
	return enrol.Name(c, id)
}

// Finish settles a restore that was interrupted, if there is one. That changes the node's key, so it comes before the
// node's own start.
func Finish(ctx context.Context, c config.Config, out *console.Console) error {
	if !c.IsServer() || !fsutil.Exists(c.DataDir.Restoring()) {
		return nil
	}
	daemon.NotifyReady() // a database may be waited for
	c.ClusterReset = true
	err := run(ctx, c, out, func(context.Context, rebuilder) error { return nil })
	if ctx.Err() != nil {
		return nil //nolint:nilerr // a stop is how a node ends well
	}
	return err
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
		defer b.Client.Close()
		return cmp.Or(work(ctx, rebuilder{p, b}), daemon.ErrFinished)
	})
}

func (r rebuilder) restore(ctx context.Context, snapshot restore.Snapshot, intent restore.Intent) error {
	if !r.backend.Embedded() {
		if err := awaitDatastore(ctx, r.backend); err != nil {
			return err
		}
	}
	target := restore.Target{
		Node:     component.Node{Config: r.Config, Store: r.Store},
		Children: r.Children,
		Store:    r.backend.Client,
		Close:    r.Children.Stop,
		Preserve: r.preserve,
	}
	done, err := snapshot.Into(ctx, target, intent)
	if err != nil {
		return err
	}
	if err := snapshots.RecordBuild(r.Config.DataDir); err != nil {
		return err
	}
	r.Console.Done("%s is now the only server of cluster %s, with %d objects in %s", intent.Name, done.Record.ID(), snapshot.Entries, r.Store)
	r.tellVolumes(snapshot.Volumes, intent.Name)
	describeOutcome(r.Console, r.Config, intent, done)
	return nil
}

// preserve saves what an external datastore holds, which a restore replaces.
func (r rebuilder) preserve(ctx context.Context, keys cluster.Record) error {
	c := r.Config
	c.Snapshots.Name = "before-restore"
	c.S3.Enabled = false
	saved, err := offlineTaker(c, r.backend.Client, keys).Save(ctx)
	if err != nil {
		return fault.Errorf("nothing was restored, because what %s holds now could not be saved first: %w", r.Store, err).
			Remedy("make room, or give another etcd-snapshot-dir; if that database is damaged, restore into an empty one")
	}
	r.Console.Done("Saved what %s holds now as %s", r.Store, saved[0])
	return nil
}

func awaitDatastore(ctx context.Context, b *backend.Backend) error {
	return b.Persist(ctx, "restoring", func(ctx context.Context) error {
		_, err := b.Client.Revision(ctx)
		return err
	})
}
