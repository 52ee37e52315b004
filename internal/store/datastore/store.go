// Package datastore keeps the cluster record, the roster and the cluster state in the datastore, with copies on disk.
package datastore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"rove/internal/config/dsn"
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

// ErrSilent is a datastore that gave no answer in time.
var ErrSilent = errors.New("does not answer")

// Client is a Store that speaks etcd's protocol, in the forms that kine knows too.
type Client struct {
	*clientv3.Client
	Endpoint dsn.Endpoint
}

// Connect returns a client of a datastore, which need not be running. Embedded etcd and kine are at socket.
func Connect(e dsn.Endpoint, socket string) (c Client, err error) {
	config := clientv3.Config{
		Endpoints: []string{"unix://" + socket},
		Logger:    zap.NewNop(),
		// gRPC's own pauses grow to two minutes.
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 25 * time.Millisecond, Multiplier: 1.1, MaxDelay: 500 * time.Millisecond},
			MinConnectTimeout: 20 * time.Second,
		}), grpc.WithNoProxy()},
	}
	if e.Kind == dsn.Etcd {
		config.Endpoints, config.DialKeepAliveTime, config.DialKeepAliveTimeout = e.URLs, 10*time.Second, requestTimeout
		if config.TLS, err = (transport.TLSInfo{TrustedCAFile: e.TLS.CA, CertFile: e.TLS.Cert, KeyFile: e.TLS.Key}).ClientConfig(); err != nil {
			return c, fmt.Errorf("the datastore's certificates: %w", err)
		}
	}
	c.Endpoint = e
	c.Client, err = clientv3.New(config)
	return c, err
}

func (c Client) explain(err error) error {
	switch {
	case !errors.Is(err, context.DeadlineExceeded):
		return err
	case c.Endpoint.Kind == dsn.Embedded:
		return fmt.Errorf("the datastore %w; etcd needs most of its servers", ErrSilent)
	case c.Endpoint.Kind == dsn.Etcd:
		return fmt.Errorf("the datastore, %s, %w, or does not accept datastore-certfile, or is not vouched for by datastore-cafile", c.Endpoint, ErrSilent)
	}
	return fmt.Errorf("the datastore, %s, %w", c.Endpoint, ErrSilent)
}

// Get implements Store.
func (c Client) Get(ctx context.Context, key string) ([]byte, int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := c.KV.Get(ctx, key)
	if err != nil || len(response.Kvs) == 0 {
		return nil, 0, c.explain(err)
	}
	return response.Kvs[0].Value, response.Kvs[0].ModRevision, nil
}

// Swap implements Store.
func (c Client) Swap(ctx context.Context, key string, value []byte, revision int64) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := c.Txn(ctx).
		If(clientv3.Compare(clientv3.ModRevision(key), "=", revision)).
		Then(clientv3.OpPut(key, string(value))).
		Else(clientv3.OpGet(key)).
		Commit()
	return err == nil && response.Succeeded, c.explain(err)
}

// Await implements Store. It also returns now and then with no change, since a database that has stopped
// answering says nothing of it.
func (c Client) Await(ctx context.Context, key string, revision int64) {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), 2*requestTimeout)
	defer cancel()
	// Watching from the present and then looking, rather than from revision, works after a compaction too.
	changes := c.Watch(ctx, key, clientv3.WithCreatedNotify())
	for {
		select {
		case <-ctx.Done():
			return // etcd's client never closes a watch that the server cancelled just before it went away
		case change, open := <-changes:
			if !open || len(change.Events) > 0 {
				return
			}
			if !change.Created {
				continue
			}
			if _, now, err := c.Get(ctx, key); err != nil || now != revision {
				return
			}
		}
	}
}
