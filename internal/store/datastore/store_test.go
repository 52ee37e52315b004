package datastore

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// stuck is a client whose watches begin, and are never closed.
type stuck struct {
	clientv3.KV
	clientv3.Watcher
}

func (stuck) Get(context.Context, string, ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return &clientv3.GetResponse{}, nil
}

func (stuck) Watch(context.Context, string, ...clientv3.OpOption) clientv3.WatchChan {
	changes := make(chan clientv3.WatchResponse, 1)
	changes <- clientv3.WatchResponse{Created: true}
	return changes
}

func TestAwaitEndsThoughItsWatchDoesNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		Client{Client: &clientv3.Client{KV: stuck{}, Watcher: stuck{}}}.Await(ctx, nodeInfosKey, 0)
		if took := time.Since(began); took != time.Second {
			t.Errorf("it returned after %s, and its context ended after 1s", took)
		}
	})
}
