// Package backend runs whichever datastore a server has, and keeps the server in step with it.
package backend

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/config/dsn"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
	"rove/internal/store/datastore"
	"rove/internal/store/restore"
	"rove/internal/store/sqlstore"
)

// Backend is a server's way to its datastore, which it has even before it belongs to a cluster.
type Backend struct {
	Config     config.Config
	Endpoint   dsn.Endpoint
	Children   *supervisor.Supervisor
	Conditions *health.Conditions
	// Fail ends the node.
	Fail func(error)

	// Client is set by Open.
	Client datastore.Client

	// kine is nil unless the datastore is an SQL database.
	kine *supervisor.Child

	mu sync.Mutex
	// etcd is started once. The first server's so runs on, with no restart, under its keeper.
	etcd        *supervisor.Child
	prepareEtcd func(context.Context) ([]string, error)
}

// Embedded reports whether the datastore is rove's own etcd.
func (b *Backend) Embedded() bool { return b.Endpoint.Kind == dsn.Embedded }

// Open connects to the datastore, which need not answer yet, and settles a restore that was interrupted.
func (b *Backend) Open(ctx context.Context) (err error) {
	dir := b.Config.DataDir
	if b.Client, err = datastore.Connect(b.Endpoint, dir.EtcdSocket()); err != nil {
		return err
	}
	if b.Embedded() {
		return restore.Settle(ctx, dir, nil)
	}
	if b.Endpoint.IsSQL() {
		if err := b.startKine(); err != nil {
			return err
		}
	}
	return b.Persist(ctx, "finishing a restore", func(ctx context.Context) error { return restore.Settle(ctx, dir, b.Client) })
}

func (b *Backend) child(program string) supervisor.Spec {
	return component.Node{Config: b.Config}.Child(program, nil, nil)
}

func (b *Backend) startKine() error {
	described, err := json.Marshal(b.Endpoint)
	if err != nil {
		return err
	}
	spec := b.child(programs.Kine)
	spec.Env = append(spec.Env, dsn.Variable+"="+string(described))
	spec.Prepare = func(ctx context.Context) ([]string, error) {
		return []string{b.Config.DataDir.EtcdSocket()}, b.awaitDatabase(ctx)
	}
	b.kine = b.Children.Start(spec)
	return nil
}

// awaitDatabase asks the database before kine does, in order to say why it does not answer.
func (b *Backend) awaitDatabase(ctx context.Context) error {
	report := b.Conditions.Reporter(health.Database, "")
	defer report(nil)
	return observe.Poll(ctx, func(ctx context.Context) error {
		db, err := sqlstore.Open(ctx, b.Endpoint)
		if err == nil {
			return db.Close()
		}
		report(fmt.Errorf("waiting for %w", err))
		if errors.Is(err, sqlstore.ErrUnfit) {
			b.Fail(err)
		}
		return err
	})
}

// runEtcd has embedded etcd run, and prepared in this way from now on.
func (b *Backend) runEtcd(prepare func(context.Context) ([]string, error)) *supervisor.Child {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.prepareEtcd = prepare
	if b.etcd == nil {
		spec := b.child(programs.Etcd)
		spec.Prepare = func(ctx context.Context) ([]string, error) {
			b.mu.Lock()
			prepare := b.prepareEtcd
			b.mu.Unlock()
			return prepare(ctx)
		}
		b.etcd = b.Children.Start(spec)
	}
	return b.etcd
}

// Persist tries until it succeeds or is refused, and meanwhile shows why it is waiting.
func (b *Backend) Persist(ctx context.Context, doing string, try func(context.Context) error) (refused error) {
	defer b.Conditions.Clear(health.Joining, "")
	err := observe.Poll(ctx, func(ctx context.Context) error {
		err := try(ctx)
		if err == nil || cluster.AsRefusal(err).Reason != cluster.Busy {
			refused = err
			return nil
		}
		b.Conditions.Raise(health.Joining, "", fmt.Sprintf("%s: %v", doing, err))
		return err
	})
	return errors.Join(refused, err)
}
