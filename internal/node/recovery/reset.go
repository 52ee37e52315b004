package recovery

import (
	"context"
	"errors"

	"rove/internal/base/datadir"
	"rove/internal/base/failpoint"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/node/console"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
	"rove/internal/store/snapshots"
)

// Reset takes a snapshot of what this server's etcd holds, and restores that.
func Reset(ctx context.Context, c config.Config, out *console.Console) error {
	return run(ctx, c, out, func(ctx context.Context, r rebuilder) error { return r.reset(ctx) })
}

func (r rebuilder) reset(ctx context.Context) error {
	c := r.Config
	saved, err := r.saveAlone(ctx)
	if err != nil {
		return err
	}
	failpoint.Reach("reset/alone")
	r.Console.Done("Saved %s", saved)

	c.Token = config.Secret{} // the token is in the data
	snapshot, err := verify(ctx, c, snapshots.Stores{}.Find(saved))
	if err != nil {
		return err
	}
	// Servers that have lost quorum still answer, so finding one is no reason to stop.
	intent, found, err := prepare(ctx, c, snapshot, false)
	if err != nil {
		return err
	}
	warnAlive(r.Console, found)
	return r.restore(ctx, snapshot, intent)
}

// saveAlone runs a copy of etcd without its peers, and returns where it saved a snapshot of that.
func (r rebuilder) saveAlone(ctx context.Context) (location string, err error) {
	c, dir := r.Config, r.Config.DataDir
	c.Snapshots.Name = "cluster-reset"
	c.S3.Enabled = false
	if err := etcd.CanStandAlone(dir); err != nil {
		return "", err
	}
	data, err := dataIn(datadir.ServerFolder(dir.Server()), dir.EtcdMember())
	if err != nil {
		return "", err
	}
	err = data.open(ctx, r.Console, dir.Scratch(), r.Children, func(ctx context.Context, store datastore.Client, keys cluster.Record) error {
		saved, err := offlineTaker(c, store, keys).Save(ctx)
		if err == nil {
			location = saved[0]
		}
		return err
	})
	return location, errors.Join(err, fsutil.Remove(string(dir.Scratch())))
}
