package etcd

import (
	"context"
	"fmt"
)

// Spare returns why this server may not restart now. It asks etcd and every other server afresh.
func (k *Keeper) Spare(ctx context.Context) error {
	members, err := k.members(ctx)
	if err != nil {
		return fmt.Errorf("etcd has no quorum: %w", err)
	}
	roster, err := k.Docs.Roster.Fetch(ctx)
	if err != nil {
		return err
	}
	return k.view(ctx, members, roster).CanRestart(k.Node.Member.EtcdPeerURL())
}
