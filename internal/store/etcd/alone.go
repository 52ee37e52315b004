package etcd

import (
	"context"
	"errors"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/config/dsn"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
	"rove/internal/kube/credentials"
	"rove/internal/store/datastore"
)

// WriteFiles writes what etcd reads.
func WriteFiles(ctx context.Context, n component.Node, record cluster.Record) error {
	return errors.Join(fsutil.WriteAll(n.EtcdFiles(record)), credentials.Ensure(ctx, n.EtcdBundle(record)))
}

// CanStandAlone returns why this server's etcd could not be run without its peers.
func CanStandAlone(dir datadir.Dir) error {
	if !HasData(dir) || learnerOf(dir) != 0 {
		return fault.Errorf("this server has no whole copy of the cluster's data in %s", dir.Etcd()).
			Remedy("run the reset on a server that has, or restore a snapshot")
	}
	return nil
}

// RunAlone runs etcd for as long as use takes, as a cluster of one. If it has data, that loses its peers for good.
func RunAlone(ctx context.Context, n component.Node, record cluster.Record, children *supervisor.Supervisor, use func(context.Context, datastore.Client) error) error {
	if err := WriteFiles(ctx, n, record); err != nil {
		return err
	}
	store, err := datastore.Connect(dsn.Endpoint{}, n.DataDir.EtcdSocket())
	if err != nil {
		return err
	}
	defer store.Close()
	args := n.EtcdArgs(component.EtcdStart{Token: Token(record), Alone: HasData(n.DataDir)})
	child := children.Start(supervisor.Spec{Name: component.Etcd, Prepare: func(context.Context) ([]string, error) { return args, nil }})
	defer child.Stop()
	if err := observe.Poll(ctx, func(ctx context.Context) error { _, err := store.Revision(ctx); return err }); err != nil {
		return err
	}
	starts := child.State.Get().Starts
	if err := use(ctx, store); err != nil {
		return err
	}
	if state := child.State.Get(); state.Starts != starts || state.Phase != supervisor.Running {
		return errors.New("etcd failed part-way; its log says why")
	}
	return nil
}
