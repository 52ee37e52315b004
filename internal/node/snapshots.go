package node

import (
	"context"
	"slices"

	"rove/internal/cluster/token"
	"rove/internal/config"
	"rove/internal/node/adminapi"
	"rove/internal/store/snapshots"
)

const snapshotName = "etcd-snapshot-name"

func (p *controlPlane) saveSnapshot(ctx context.Context, r adminapi.SnapshotRequest) (_ []string, err error) {
	taker := p.taker()
	if taker.Config, err = p.config.With(append([]config.Flag{{Name: snapshotName, Value: config.OnDemand}}, r.Settings...)); err != nil {
		return nil, err
	}
	if r.File != "" {
		return []string{r.File}, taker.Write(ctx, r.File)
	}
	return taker.Save(ctx)
}

func (p *controlPlane) pruneSnapshots(ctx context.Context, r adminapi.SnapshotRequest) (_ []string, err error) {
	taker := p.taker()
	if taker.Config, err = p.config.With(r.Settings); err != nil {
		return nil, err
	}
	return taker.Prune(ctx, !slices.ContainsFunc(r.Settings, func(f config.Flag) bool { return f.Name == snapshotName }))
}

func (p *controlPlane) stores(r adminapi.SnapshotRequest) (snapshots.Stores, error) {
	c, err := p.config.With(r.Settings)
	if err != nil {
		return snapshots.Stores{}, err
	}
	return snapshots.NewStores(c)
}

func (p *controlPlane) deleteSnapshot(ctx context.Context, r adminapi.SnapshotRequest) ([]string, error) {
	stores, err := p.stores(r)
	if err != nil {
		return nil, err
	}
	return stores.Delete(ctx, r.File)
}

func (p *controlPlane) listSnapshots(ctx context.Context, r adminapi.SnapshotRequest) ([]snapshots.Info, error) {
	stores, err := p.stores(r)
	if err != nil {
		return nil, err
	}
	found, err := stores.List(ctx)
	for i := range found {
		found[i].CurrentToken = found[i].Token == token.Fingerprint(p.docs.Record.Get().ServerSecret)
	}
	return found, err
}
