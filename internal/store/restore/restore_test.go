package restore

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/config"
	"rove/internal/config/dsn"
	"rove/internal/kube/component"
	"rove/internal/store/archive"
	"rove/internal/store/datastore"
)

// memory is an external datastore. If it is busy, someone else writes between any two reads.
type memory struct {
	clientv3.KV
	clientv3.Lease
	values   map[string][]byte
	revision int64
	busy     bool
}

func (m *memory) Get(_ context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	if m.busy {
		m.revision++
	}
	end := string(clientv3.OpGet(key, options...).RangeBytes())
	response := &clientv3.GetResponse{Header: &etcdserverpb.ResponseHeader{Revision: m.revision}}
	for _, k := range slices.Sorted(maps.Keys(m.values)) {
		if k == key || k > key && k < end {
			response.Count++
			response.Kvs = append(response.Kvs, &mvccpb.KeyValue{Key: []byte(k), Value: m.values[k], ModRevision: 1})
		}
	}
	return response, nil
}

func (m *memory) Grant(context.Context, int64) (*clientv3.LeaseGrantResponse, error) {
	return &clientv3.LeaseGrantResponse{}, nil
}

func (m *memory) Txn(context.Context) clientv3.Txn { return puts{into: m} }

type puts struct {
	clientv3.Txn
	into *memory
}

func (p puts) Then(ops ...clientv3.Op) clientv3.Txn {
	for _, op := range ops {
		p.into.values[string(op.KeyBytes())] = op.ValueBytes()
	}
	return p
}

func (puts) Commit() (*clientv3.TxnResponse, error) { return &clientv3.TxnResponse{}, nil }

func oneObject(yield func(archive.Entry) error) error {
	return yield(archive.Entry{Key: "/registry/one", Value: []byte("kept")})
}

// target returns a datastore of a kind, which holds the cluster of the record, if one is given.
func (f *fixture) target(kind dsn.Kind, m *memory, holds ...cluster.Record) Target {
	m.values = map[string][]byte{}
	store := datastore.Client{Client: &clientv3.Client{KV: m, Lease: m}, Endpoint: dsn.Endpoint{Kind: kind}}
	for _, record := range holds {
		must(f.t, store.Load(f.t.Context(), datastore.Followed(oneObject, archive.Manifest{Record: record, Roster: f.Roster})))
	}
	return Target{Node: component.Node{Config: config.Config{DataDir: f.dir}, Store: store.Endpoint}, Store: store}
}

func TestIntoAnExternalEtcd(t *testing.T) {
	f := newFixture(t)
	var file bytes.Buffer
	must(t, archive.Write(&file, f.snapshot.Header, f.snapshot.Manifest, oneObject))
	open := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(file.Bytes())), nil }
	snapshot, err := Verify(t.Context(), open, f.ServerSecret)
	must(t, err)

	store := &memory{revision: 2 * revisionGap}
	target := f.target(dsn.Etcd, store)
	done, err := snapshot.Into(t.Context(), target, f.intent)
	must(t, err)
	disk, err := datastore.Load(f.dir, f.intent.Key.ID())
	must(t, err)
	_, epoch, err := datastore.Occupant(t.Context(), target.Store)
	if err != nil || epoch != done.Record.Epoch || epoch != disk.Record.Epoch || string(store.values["/registry/one"]) != "kept" {
		t.Errorf("the datastore is in epoch %d and the disk in %d, %v", epoch, disk.Record.Epoch, err)
	}

	file.Truncate(file.Len() - 1)
	if _, err := Verify(t.Context(), open, f.ServerSecret); err == nil {
		t.Error("a snapshot that is cut short passes")
	}
}

func TestDatastoresThatMayNotBeOverwritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		for _, c := range []struct {
			target   Target
			isolated bool
			says     string
		}{
			{f.target(dsn.MySQL, &memory{}, clustertest.New(t).Record), false, "a database of its own"},
			{f.target(dsn.MySQL, &memory{}, f.Record), true, "an isolated restore makes a new cluster"},
			{f.target(dsn.MySQL, &memory{busy: true}, f.Record), false, "still being written to"},
			{f.target(dsn.Etcd, &memory{}), false, "--bump-revision 1000000500"},
		} {
			f.intent.Isolated = c.isolated
			if _, err := f.snapshot.Into(t.Context(), c.target, f.intent); !strings.Contains(fmt.Sprint(err), c.says) || fsutil.Exists(f.dir.Server()) {
				t.Errorf("want %q and an untouched disk, got %v", c.says, err)
			}
		}
	})
}

func TestADatabaseIsAskedAndSavedFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		now := f.Rotated("the next secret")
		now.Epoch = 7
		f.Roster = f.Roster.Remove(f.agent.ID())
		target := f.target(dsn.PostgreSQL, &memory{revision: 20 * revisionGap}, now)
		var saved archive.Manifest
		target.Preserve = func(ctx context.Context, keys cluster.Record) (err error) {
			saved, _, err = target.Store.Dump(ctx, keys, 1)
			return err
		}

		var p past
		must(t, f.snapshot.claim(t.Context(), target, f.intent, &p))
		got, err := plan(f.snapshot.Header, f.snapshot.Manifest, p, f.intent, f.snapshot.Header.Created)
		must(t, err)
		if got.Record.Epoch != 8 || got.base != 21*revisionGap || got.Record.ServerSecret != now.ServerSecret || len(got.Roster.Entries) != 1 {
			t.Errorf("got epoch %d at %d, with %v", got.Record.Epoch, got.base, got.Roster.Entries)
		}
		if saved.Record.Epoch != 7 {
			t.Error("what the database held could not be saved")
		}
	})
}
