// Package datastore keeps the cluster record and the roster in the datastore, with copies on disk.
package datastore

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// Store is the little that rove asks of a datastore. An error never means that a key is absent.
type Store interface {
	// Get returns a revision of zero for a key that is absent.
	Get(ctx context.Context, key string) (value []byte, revision int64, err error)
	// Swap writes the value if the key is still at this revision, and reports whether it did.
	Swap(ctx context.Context, key string, value []byte, revision int64) (bool, error)
	// Await returns once the key may have changed since this revision, or ctx ends.
	Await(ctx context.Context, key string, revision int64)
}

// requestTimeout is long enough for an election.
const requestTimeout = 5 * time.Second

// Etcd is a Store that speaks etcd's protocol.
type Etcd struct{ Client *clientv3.Client }

// Get implements Store.
func (e Etcd) Get(ctx context.Context, key string) ([]byte, int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := e.Client.Get(ctx, key)
	if err != nil || len(response.Kvs) == 0 {
		return nil, 0, err
	}
	return response.Kvs[0].Value, response.Kvs[0].ModRevision, nil
}

// Swap implements Store.
func (e Etcd) Swap(ctx context.Context, key string, value []byte, revision int64) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := e.Client.Txn(ctx).
		If(clientv3.Compare(clientv3.ModRevision(key), "=", revision)).
		Then(clientv3.OpPut(key, string(value))).
		Commit()
	return err == nil && response.Succeeded, err
}

// Await implements Store.
func (e Etcd) Await(ctx context.Context, key string, revision int64) {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx))
	defer cancel()
	// Watching from the present and then looking, rather than from revision, works after a compaction too.
	changes := e.Client.Watch(ctx, key, clientv3.WithCreatedNotify())
	if created := <-changes; !created.Created {
		return
	}
	if _, now, err := e.Get(ctx, key); err == nil && now == revision {
		<-changes
	}
}
