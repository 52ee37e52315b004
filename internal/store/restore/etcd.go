package restore

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/store/archive"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
)

func rebuilt(dir datadir.Dir) string { return dir.Etcd() + ".restored" }

// buildEtcd makes a whole data directory for etcd beside the present one. It fills a scratch etcd, and then
// copies that with its revision raised, which no client could do.
func buildEtcd(ctx context.Context, t Target, record cluster.Record, base int64, entries archive.Entries) (err error) {
	scratch := t.Node
	scratch.DataDir = t.Node.DataDir.Scratch()
	scratch.Config.EtcdArgs = append(slices.Clone(scratch.Config.EtcdArgs), config.Arg{Name: "unsafe-no-fsync", Value: "true"})
	tidy := func() error { return fsutil.Remove(string(scratch.DataDir)) }
	defer func() { err = errors.Join(err, tidy()) }()
	if err := errors.Join(
		tidy(), fsutil.Remove(rebuilt(t.Node.DataDir)),
		fsutil.MakeDir(string(scratch.DataDir), 0o700), fsutil.MakeDir(filepath.Dir(scratch.DataDir.EtcdSocket()), 0o700),
	); err != nil {
		return err
	}
	if err := etcd.RunAlone(ctx, scratch, record, t.Children, func(ctx context.Context, store datastore.Client) error {
		return store.Load(ctx, entries)
	}); err != nil {
		return err
	}

	return etcd.Rebuild(ctx, t.Node, record, t.Children, scratch.DataDir.EtcdMember(), rebuilt(t.Node.DataDir), base)
}
