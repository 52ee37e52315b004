package datastore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/store/archive"
)

// pagedKV answers range reads, a few keys at a time. It hides the key lost from them, but counts it.
type pagedKV struct {
	clientv3.KV
	values map[string][]byte
	lost   string
}

func (p pagedKV) Get(_ context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	op, response := clientv3.OpGet(key, options...), &clientv3.GetResponse{}
	for _, k := range slices.Sorted(maps.Keys(p.values)) {
		if k < key || k >= string(op.RangeBytes()) {
			continue
		}
		response.Count++
		if len(response.Kvs) == 5 {
			response.More = true
		} else if k != p.lost {
			response.Kvs = append(response.Kvs, &mvccpb.KeyValue{Key: []byte(k), Value: p.values[k]})
		}
	}
	return response, nil
}

func TestDumpGivesBackWhatWasLoaded(t *testing.T) {
	c := clustertest.New(t)
	c.Add("s1", cluster.Server)
	state, _ := c.SignState(cluster.State{Cluster: c.ID(), Version: 7})
	var keys []string
	objects := func(yield func(archive.Entry) error) error {
		for i := range 23 {
			keys = append(keys, fmt.Sprintf("/registry/pods/%02d", i))
			_ = yield(archive.Entry{Key: keys[i]})
		}
		return yield(archive.Entry{Key: "/registry/health"})
	}
	kv, last := pagedKV{values: map[string][]byte{}}, ""
	if err := Followed(objects, archive.Manifest{Record: c.Record, Roster: c.Roster, State: state})(func(e archive.Entry) error {
		kv.values[e.Key] = e.Value
		last = e.Key
		return nil
	}); err != nil || last != recordKey {
		t.Fatalf("the last key is %s, %v", last, err)
	}

	dump := func() (m archive.Manifest, dumped []string, err error) {
		m, entries, err := Client{Client: &clientv3.Client{KV: kv}}.Dump(t.Context(), c.Record, 1)
		err = errors.Join(err, entries(func(e archive.Entry) error {
			dumped = append(dumped, e.Key)
			return nil
		}))
		return m, dumped, err
	}
	m, dumped, err := dump()
	if err != nil || m.Record.ID() != c.ID() || !reflect.DeepEqual(m.Roster, c.Roster) || !reflect.DeepEqual(m.State, state) || !slices.Equal(dumped, keys) {
		t.Errorf("got %+v, %+v, %v, %v", m.Roster, m.State, dumped, err)
	}
	delete(kv.values, stateKey)
	if m, _, err := dump(); err != nil || !m.State.IsZero() {
		t.Errorf("of a datastore with no state: %v, %v", m.State, err)
	}
	kv.lost = keys[22]
	if _, _, err := dump(); err == nil {
		t.Error("a dump that lacks a key passes")
	}
	delete(kv.values, recordKey)
	if _, _, err := dump(); !errors.Is(err, ErrEmpty) {
		t.Errorf("with no record: %v", err)
	}
}
