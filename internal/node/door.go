package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"rove/internal/atomicfile"
	"rove/internal/cluster"
	"rove/internal/component"
	"rove/internal/credentials"
	"rove/internal/datastore"
	"rove/internal/etcd"
	"rove/internal/failpoint"
	"rove/internal/front"
	"rove/internal/health"
	"rove/internal/join"
	"rove/internal/observe"
	"rove/internal/supervisor"
)

// door is what a server has even while it is blank: its port, and the way to its etcd.
type door struct {
	front front.Front
	gate  *join.Gate
	store *clientv3.Client

	// etcd starts the child on its first call. A founder's so runs on, with no restart, under its keeper.
	etcd    func() *supervisor.Child
	mu      sync.Mutex
	prepare func(context.Context) ([]string, error)
}

func (n *node) openDoor() (d *door, err error) {
	d = &door{}
	if d.gate, err = join.NewGate(n.self.Key, n.log); err != nil {
		return nil, err
	}
	if d.store, err = etcd.Connect(n.config.DataDir); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", fmt.Sprint(":", n.config.APIPort))
	if err != nil {
		return nil, err
	}
	d.front.Handle(join.ALPN, d.gate.Serve)
	n.spawn(func(ctx context.Context) { d.front.Serve(ctx, listener) })

	d.etcd = sync.OnceValue(func() *supervisor.Child {
		return n.children.Start(supervisor.Spec{
			Name: component.Etcd, Env: component.Environ(component.Etcd, n.config.DataDir, os.Environ()),
			Prepare: func(ctx context.Context) ([]string, error) {
				d.mu.Lock()
				prepare := d.prepare
				d.mu.Unlock()
				return prepare(ctx)
			},
		})
	})
	return d, nil
}

// runEtcd has etcd run, and prepared in this way from now on.
func (d *door) runEtcd(prepare func(context.Context) ([]string, error)) *supervisor.Child {
	d.mu.Lock()
	d.prepare = prepare
	d.mu.Unlock()
	return d.etcd()
}

// found starts a new etcd, and founds a cluster on it.
func (n *node) found(ctx context.Context, proposal cluster.Record, self cluster.Applicant) error {
	alone, err := cluster.Roster{}.Admit(self, proposal.Settings)
	if err != nil {
		return err
	}
	// Nothing was committed, so whatever an earlier try left of etcd, perhaps half made, is worth nothing.
	if err := atomicfile.Remove(n.config.DataDir.Etcd()); err != nil {
		return err
	}
	spec := component.Node{Config: n.config, Member: alone.Entries[0].Member}
	if err := writeEtcdFiles(ctx, spec, proposal); err != nil {
		return err
	}
	n.door.runEtcd(func(context.Context) ([]string, error) {
		return spec.EtcdArgs(component.EtcdStart{Token: etcd.Token(proposal)}), nil
	})
	failpoint.Reach("founding/etcd-started")
	return observe.Poll(ctx, func(ctx context.Context) error {
		err := datastore.Found(ctx, datastore.Etcd{Client: n.door.store}, n.config.DataDir, proposal, self)
		if err != nil {
			n.board.Raise(health.Joining, "", fmt.Sprintf("founding a cluster: %v", explain(err)))
		}
		return err
	})
}

func writeEtcdFiles(ctx context.Context, spec component.Node, record cluster.Record) error {
	return errors.Join(atomicfile.WriteAll(spec.EtcdFiles(record)), credentials.Ensure(ctx, spec.EtcdBundle(record)))
}

// resetCluster rebuilds the cluster from this server's data, and ends the node.
func (n *node) resetCluster(ctx context.Context) error {
	m, err := n.load()
	if err != nil {
		return err
	}
	store, err := etcd.Connect(n.config.DataDir)
	if err != nil {
		return err
	}
	defer store.Close()
	if err := writeEtcdFiles(ctx, m.spec, m.disk.Record); err != nil {
		return err
	}
	docs := datastore.NewDocs(datastore.Etcd{Client: store}, n.config.DataDir, m.disk.Record, m.disk.Roster)
	keeper := etcd.Keeper{Node: m.spec, Client: store, Docs: docs, Board: n.board, Log: n.log}
	if err := keeper.Reset(ctx, n.children); err != nil {
		return err
	}
	n.console.Done("%s is now the only server of cluster %s", m.spec.Member.Name, m.disk.Record.ID())
	n.console.Say("\nStart it again without --cluster-reset. On each other server, run rove reset --identity and join again.")
	return errFinished
}

// explain puts what a datastore's silence means into words.
func explain(err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		return errors.New("the datastore does not answer; etcd needs most of its servers")
	}
	return err
}
