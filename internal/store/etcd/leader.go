package etcd

import (
	"context"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Leader returns the name of the server that this one's etcd follows, or none if it follows nobody. It returns nothing if
// that is not known, and for a lone server, which is not worth asking.
func (k *Keeper) Leader(ctx context.Context, none string) string {
	servers := k.Docs.Roster.Get().Servers()
	if len(servers) < 2 || !k.running() {
		return ""
	}
	status, err := k.status(ctx)
	if err != nil {
		return ""
	}
	if status.Leader == 0 {
		return none
	}
	members, _ := k.members(ctx, clientv3.WithSerializable())
	for _, member := range members {
		for _, server := range servers {
			if member.ID == status.Leader && member.URL == server.EtcdPeerURL() {
				return server.Name
			}
		}
	}
	return ""
}
