package etcd

import (
	"context"
	"maps"
	"net"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/wire"
)

// relay listens on every other server's peer URL, and pipes what arrives to that server's ID. etcd's own
// mutual TLS runs through the pipe. Its members so never learn an address, and a move needs no quorum.
func (k *Keeper) relay(ctx context.Context) {
	k.Mesh.HandleEtcd(func(life context.Context, id identity.ID, peer net.Conn) {
		if !k.admits(life, id) {
			return
		}
		if local, err := wire.Connect(life, k.Node.Member.EtcdPeer()); err == nil {
			k.splice(life, id, peer, local)
		}
	})
	listeners := observe.Workers[identity.ID]{}
	observe.Loop{
		Inputs: []observe.Source{k.Mesh.Book},
		Report: k.Conditions.Reporter(health.Reconcile, "etcd relays"),
		Step: func(ctx context.Context) error {
			servers := map[identity.ID]cluster.Member{}
			for _, peer := range k.Mesh.Book.Peers() {
				if peer.IsServer() {
					servers[peer.ID()] = peer.Member
				}
			}
			return listeners.Keep(ctx, maps.Keys(servers), func(ctx context.Context, id identity.ID) error { return k.relayTo(ctx, servers[id]) })
		},
	}.Run(ctx)
}

// relayTo listens on a server's peer URL until ctx ends.
func (k *Keeper) relayTo(ctx context.Context, server cluster.Member) error {
	listener, err := net.Listen("tcp", server.EtcdPeer().String())
	if err != nil {
		return err
	}
	go wire.Serve(ctx, listener, func(local net.Conn) {
		if !k.admits(ctx, server.ID()) {
			return
		}
		if life, remote, err := k.Mesh.DialEtcd(ctx, server.ID()); err == nil {
			k.splice(life, server.ID(), local, remote)
		}
	})
	return nil
}
