package node

import (
	"cmp"
	"context"

	"rove/internal/base/failpoint"
	"rove/internal/base/fsutil"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/config/dsn"
	"rove/internal/kube/component"
	"rove/internal/mesh/addrbook"
	"rove/internal/node/console"
	"rove/internal/node/enrol"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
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
	if err := cmp.Or(version.This().Reads(version.Build{Kubernetes: snapshot.Header.Kubernetes}), snapshot.Fits(c.DataDir, c.Cluster), c.DataDir.Check(), enrol.CheckJoined(c)); err != nil {
		return err
	}
	if err := confirm(snapshot); err != nil {
		return err
	}
	return run(ctx, c, out, func(n *node, ctx context.Context) error {
		if err := n.openStorage(ctx); err != nil {
			return err
		}
		return n.restore(ctx, snapshot)
	})
}

func (n *node) restore(ctx context.Context, snapshot restore.Snapshot) error {
	name, err := enrol.KeptName(n.config, n.self.Key.ID())
	if err != nil {
		return err
	}
	if n.store.Kind != dsn.Embedded {
		if err := n.persist(ctx, "restoring", func(ctx context.Context) error { _, err := n.storage.client.Revision(ctx); return err }); err != nil {
			return err
		}
	}
	if err := snapshot.Into(ctx, restore.Target{
		Node: component.Node{Config: n.config, Store: n.store}, Children: n.children,
		Self:  cluster.Applicant{Key: n.self.Key.PublicKey(), Name: name, Role: cluster.Server},
		Store: n.storage.client, Close: n.children.Stop,
	}); err != nil {
		return err
	}
	if err := recordBuild(n.config); err != nil {
		return err
	}
	n.console.Done("%s is now the only server of cluster %s, with %d objects in %s", name, snapshot.Header.Cluster, snapshot.Entries, n.store)
	n.console.Say("\nStart it as usual. On each other server, run rove reset --identity and join again.")
	return errFinished
}

// resetCluster takes a snapshot of what this server's etcd holds, and restores that.
func (n *node) resetCluster(ctx context.Context) error {
	if err := n.openStorage(ctx); err != nil {
		return err
	}
	m, err := n.load()
	if err != nil {
		return err
	}
	// From the next step on, this etcd knows no peers, so it must not be started as if nothing had happened.
	dir := n.config.DataDir
	if err := etcd.CanStandAlone(dir); err != nil {
		return err
	}
	if err := fsutil.Write(dir.ResetMarker(), nil, fsutil.Private); err != nil {
		return err
	}
	taker := snapshots.Taker{Config: n.config, Node: m.spec.Member.Name, Record: m.disk.Record, NodeInfos: func() []addrbook.Signed { return nil }}
	taker.Config.Snapshots.Name, taker.Config.S3.Enabled = "cluster-reset", false
	var saved []string
	if err := etcd.RunAlone(ctx, m.spec, m.disk.Record, n.children, func(ctx context.Context, store datastore.Client) (err error) {
		taker.Store = store
		saved, err = taker.Save(ctx)
		return err
	}); err != nil {
		return err
	}
	failpoint.Reach("reset/alone")
	n.console.Done("Saved %s", saved[0])

	snapshot, err := restore.Verify(ctx, snapshots.Stores{}.Find(saved[0]), m.disk.Record.ServerSecret)
	if err != nil {
		return err
	}
	return n.restore(ctx, snapshot)
}
