package recovery

import (
	"context"

	"rove/internal/base/failpoint"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/kube/component"
	"rove/internal/mesh/addrbook"
	"rove/internal/node/console"
	"rove/internal/node/enrol"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
	"rove/internal/store/restore"
	"rove/internal/store/snapshots"
)

// Reset takes a snapshot of what this server's etcd holds, and restores that.
func Reset(ctx context.Context, c config.Config, out *console.Console) error {
	return run(ctx, c, out, func(ctx context.Context, r rebuilder) error { return r.reset(ctx) })
}

func (r rebuilder) reset(ctx context.Context) error {
	dir := r.Config.DataDir
	disk, member, err := enrol.Load(r.Config, r.Self.Key.ID())
	if err != nil {
		return err
	}
	if err := etcd.CanStandAlone(dir); err != nil {
		return err
	}
	// From the next step on, this etcd knows no peers, so it must not be started as if nothing had happened.
	if err := fsutil.Write(dir.ResetMarker(), nil, fsutil.Private); err != nil {
		return err
	}
	saved, err := r.saveAlone(ctx, member, disk.Record)
	if err != nil {
		return err
	}
	failpoint.Reach("reset/alone")
	r.Console.Done("Saved %s", saved)

	snapshot, err := restore.Verify(ctx, snapshots.Stores{}.Find(saved), disk.Record.ServerSecret)
	if err != nil {
		return err
	}
	return r.restore(ctx, snapshot)
}

// saveAlone runs etcd without its peers, and returns where it saved a snapshot of it.
func (r rebuilder) saveAlone(ctx context.Context, member cluster.Member, record cluster.Record) (location string, err error) {
	taker := snapshots.Taker{Config: r.Config, Node: member.Name, Record: record, NodeInfos: func() []addrbook.Signed { return nil }}
	taker.Config.Snapshots.Name = "cluster-reset"
	taker.Config.S3.Enabled = false
	node := component.Node{Config: r.Config, Member: member, Store: r.Store}
	err = etcd.RunAlone(ctx, node, record, r.Children, func(ctx context.Context, store datastore.Client) error {
		taker.Store = store
		saved, err := taker.Save(ctx)
		if err == nil {
			location = saved[0]
		}
		return err
	})
	return location, err
}
