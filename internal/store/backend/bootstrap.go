package backend

import (
	"context"

	"rove/internal/base/failpoint"
	"rove/internal/cluster"
	"rove/internal/kube/component"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
)

// Bootstrap creates a cluster in the datastore, or enrols in the one that is there.
func (b *Backend) Bootstrap(ctx context.Context, first datastore.Bootstrapper) (created bool, err error) {
	if b.Embedded() {
		if err := b.startNewEtcd(ctx, first); err != nil {
			return false, err
		}
	}
	err = b.Persist(ctx, "creating or joining a cluster", func(ctx context.Context) (err error) {
		created, err = first.Run(ctx, b.Client)
		return err
	})
	return created, err
}

func (b *Backend) startNewEtcd(ctx context.Context, first datastore.Bootstrapper) error {
	proposal, err := first.Propose()
	if err != nil {
		return err
	}
	alone, err := cluster.Roster{}.Admit(first.Self, proposal.Settings)
	if err != nil {
		return err
	}
	// Nothing was committed, so whatever an earlier try left of etcd, perhaps half made, is worth nothing.
	if err := etcd.Discard(b.Config.DataDir); err != nil {
		return err
	}
	spec := component.Node{Config: b.Config, Member: alone.Entries[0].Member}
	if err := etcd.WriteFiles(ctx, spec, proposal); err != nil {
		return err
	}
	b.runEtcd(func(context.Context) ([]string, error) {
		return spec.EtcdArgs(component.EtcdStart{Token: etcd.Token(proposal)}), nil
	})
	failpoint.Reach("bootstrap/etcd-started")
	return nil
}
