package etcd

import (
	"context"
	"errors"
	"net"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/wire"
)

// relay listens on every other server's peer URL, and pipes what arrives to that server's ID. etcd's own
// mutual TLS runs through the pipe. Its members so never learn an address, and a move needs no quorum.
func (k *Keeper) relay(ctx context.Context) {
	k.Mesh.HandleEtcd(func(life context.Context, peer net.Conn) {
		if local, err := wire.Connect(life, k.Node.Member.EtcdPeer()); err == nil {
			wire.Splice(life, peer, local)
		}
	})
	listening := map[identity.ID]context.CancelFunc{}
	observe.Loop{
		Inputs: []observe.Source{k.Mesh.Book},
		Report: k.Conditions.Reporter(health.Reconcile, "etcd relays"),
		Step: func(ctx context.Context) (failed error) {
			for id, stop := range listening {
				if _, member := k.Mesh.Book.Peer(id); !member {
					stop()
					delete(listening, id)
				}
			}
			for _, peer := range k.Mesh.Book.Peers() {
				if !peer.IsServer() || listening[peer.ID()] != nil {
					continue
				}
				l, err := net.Listen("tcp", peer.EtcdPeer().String())
				if failed = errors.Join(failed, err); err != nil {
					continue
				}
				wanted, stop := context.WithCancel(ctx)
				listening[peer.ID()] = stop
				go wire.Serve(wanted, l, func(local net.Conn) {
					if life, remote, err := k.Mesh.DialEtcd(wanted, peer.ID()); err == nil {
						wire.Splice(life, local, remote)
					}
				})
			}
			return failed
		},
	}.Run(ctx)
}
