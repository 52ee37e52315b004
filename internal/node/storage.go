package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"

	"rove/internal/base/failpoint"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/config/dsn"
	"rove/internal/host/netmon"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
	"rove/internal/node/preflight"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
	"rove/internal/store/restore"
	"rove/internal/store/sqlstore"
)

// storage is a server's way to its datastore, which it has even while it is blank.
type storage struct {
	client datastore.Client
	// kine is nil unless the datastore is an SQL database.
	kine *supervisor.Child

	// etcd starts embedded etcd on its first call. A founder's so runs on, with no restart, under its keeper.
	etcd    func() *supervisor.Child
	mu      sync.Mutex
	prepare func(context.Context) ([]string, error)
}

func (n *node) openStorage(ctx context.Context) (err error) {
	s := &storage{}
	if s.client, err = datastore.Connect(n.store, n.config.DataDir.EtcdSocket()); err != nil {
		return err
	}
	s.etcd = sync.OnceValue(func() *supervisor.Child {
		return n.children.Start(supervisor.Spec{
			Name: component.Etcd, Remedy: component.Remedy(component.Etcd, n.config.DataDir), Env: component.Environ(component.Etcd, n.config.DataDir, os.Environ()),
			Prepare: func(ctx context.Context) ([]string, error) {
				s.mu.Lock()
				prepare := s.prepare
				s.mu.Unlock()
				return prepare(ctx)
			},
		})
	})
	if n.store.IsSQL() {
		if s.kine, err = n.startKine(); err != nil {
			return err
		}
	}
	n.storage = s
	if n.store.Kind == dsn.Embedded {
		return restore.Settle(ctx, n.config.DataDir, nil)
	}
	return n.persist(ctx, "finishing a restore", func(ctx context.Context) error { return restore.Settle(ctx, n.config.DataDir, s.client) })
}

// startKine runs kine once the database answers. rove asks that itself, in order to say why it does not.
func (n *node) startKine() (*supervisor.Child, error) {
	described, err := json.Marshal(n.store)
	if err != nil {
		return nil, err
	}
	report := n.conditions.Reporter(health.Database, "")
	return n.children.Start(supervisor.Spec{
		Name: component.Kine, Remedy: component.Remedy(component.Kine, n.config.DataDir),
		Env: append(component.Environ(component.Kine, n.config.DataDir, os.Environ()), dsn.Variable+"="+string(described)),
		Prepare: func(ctx context.Context) ([]string, error) {
			defer report(nil)
			return []string{n.config.DataDir.EtcdSocket()}, observe.Poll(ctx, func(ctx context.Context) error {
				db, err := sqlstore.Open(ctx, n.store)
				if err == nil {
					return db.Close()
				}
				if report(fmt.Errorf("waiting for %w", err)); errors.Is(err, sqlstore.ErrUnfit) {
					n.fail(err)
				}
				return err
			})
		},
	}), nil
}

// persist tries until it succeeds or is refused, and meanwhile shows why it is waiting.
func (n *node) persist(ctx context.Context, doing string, try func(context.Context) error) (refused error) {
	defer n.conditions.Clear(health.Joining, "")
	err := observe.Poll(ctx, func(ctx context.Context) error {
		err := try(ctx)
		if err == nil || cluster.AsRefusal(err).Reason != cluster.Busy {
			refused = err
			return nil
		}
		n.conditions.Raise(health.Joining, "", fmt.Sprintf("%s: %v", doing, err))
		return err
	})
	return errors.Join(refused, err)
}

// runEtcd has embedded etcd run, and prepared in this way from now on.
func (s *storage) runEtcd(prepare func(context.Context) ([]string, error)) *supervisor.Child {
	s.mu.Lock()
	s.prepare = prepare
	s.mu.Unlock()
	return s.etcd()
}

// found founds a cluster in the datastore, or enrols in the one that is there.
func (n *node) found(ctx context.Context, f datastore.Bootstrapper) (created bool, err error) {
	if n.store.Kind == dsn.Embedded {
		if err := n.startNewEtcd(ctx, f); err != nil {
			return false, err
		}
	}
	f.Check = func() error {
		network, err := netmon.Await(ctx)
		if err == nil {
			if err = preflight.CheckNewCluster(n.config, network); err != nil {
				n.fail(err)
			}
		}
		return err
	}
	err = n.persist(ctx, "creating or joining a cluster", func(ctx context.Context) (err error) {
		created, err = f.Run(ctx, n.storage.client)
		return err
	})
	return created, err
}

func (n *node) startNewEtcd(ctx context.Context, f datastore.Bootstrapper) error {
	proposal, err := f.Propose()
	if err != nil {
		return err
	}
	alone, err := cluster.Roster{}.Admit(f.Self, proposal.Settings)
	if err != nil {
		return err
	}
	// Nothing was committed, so whatever an earlier try left of etcd, perhaps half made, is worth nothing.
	if err := fsutil.Remove(n.config.DataDir.Etcd()); err != nil {
		return err
	}
	spec := component.Node{Config: n.config, Member: alone.Entries[0].Member}
	if err := etcd.WriteFiles(ctx, spec, proposal); err != nil {
		return err
	}
	n.storage.runEtcd(func(context.Context) ([]string, error) {
		return spec.EtcdArgs(component.EtcdStart{Token: etcd.Token(proposal)}), nil
	})
	failpoint.Reach("bootstrap/etcd-started")
	return nil
}
