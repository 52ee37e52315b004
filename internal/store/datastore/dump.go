package datastore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"rove/internal/cluster"
	"rove/internal/store/archive"
)

// Revision returns the datastore's current revision.
func (c Client) Revision(ctx context.Context) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	response, err := c.KV.Get(ctx, recordKey, clientv3.WithKeysOnly())
	if err != nil {
		return 0, c.explain(err)
	}
	return response.Header.Revision, nil
}

// Dump returns everything that the datastore held at one revision. The entries are read as they are asked for.
func (c Client) Dump(ctx context.Context, own cluster.Record, revision int64) (m archive.Manifest, _ archive.Entries, err error) {
	err = c.scan(ctx, ownPrefix, revision)(func(e archive.Entry) (err error) {
		switch e.Key {
		case recordKey:
			m.Record, err = own.OpenRecord(e.Value)
		case rosterKey:
			m.Roster, err = own.OpenRoster(e.Value)
		case stateKey:
			m.State, err = own.OpenState(e.Value)
		}
		return err
	})
	if err == nil && m.Record.Validate() != nil {
		err = ErrEmpty
	}
	return m, func(yield func(archive.Entry) error) error {
		return c.scan(ctx, "/", revision)(func(e archive.Entry) error {
			if strings.HasPrefix(e.Key, ownPrefix) || slices.Contains(passing, e.Key) {
				return nil
			}
			return yield(e)
		})
	}, err
}

// passing keys are made again by their owners: kine's own, and two locks that a restored server would wait out.
var passing = []string{
	"/registry/health", "/registry/leases/kube-system/kube-controller-manager", "/registry/leases/kube-system/kube-scheduler",
}

// pageBytes is what a page aims at, going by the size of the last one's entries.
const pageBytes = 2 << 20

func (c Client) scan(ctx context.Context, prefix string, revision int64) archive.Entries {
	return func(yield func(archive.Entry) error) error {
		// kine can take a connection that broke for the end of the rows, so the keys are counted apart.
		total, err := c.read(ctx, prefix, clientv3.WithPrefix(), clientv3.WithRev(revision), clientv3.WithCountOnly())
		if err != nil {
			return err
		}
		seen := int64(0)
		// A page starts at the last one's last key. No SQL database orders "key\x00" as etcd does.
		for from, limit := prefix, 16; ; {
			page, err := c.read(ctx, from, clientv3.WithRange(clientv3.GetPrefixRangeEnd(prefix)), clientv3.WithRev(revision), clientv3.WithLimit(int64(limit)))
			if err != nil {
				return err
			}
			size := 1
			for _, kv := range page.Kvs {
				if size += len(kv.Value); seen == 0 || string(kv.Key) != from {
					seen++
					if err := yield(archive.Entry{Key: string(kv.Key), Value: kv.Value, Expires: kv.Lease != 0}); err != nil {
						return err
					}
				}
			}
			if !page.More && seen != total.Count {
				return fmt.Errorf("the datastore gave %d of its %d keys", seen, total.Count)
			} else if !page.More {
				return nil
			}
			from, limit = string(page.Kvs[len(page.Kvs)-1].Key), max(2, min(pageBytes*limit/size, 2*limit, 2000))
		}
	}
}

func (c Client) read(ctx context.Context, key string, options ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	response, err := c.KV.Get(ctx, key, options...)
	return response, c.explain(err)
}

// Followed returns the entries, and then the manifest's documents. The record comes last: where a load is
// not atomic, it is what makes the rest count.
func Followed(entries archive.Entries, m archive.Manifest) archive.Entries {
	return func(yield func(archive.Entry) error) error {
		state, stateErr := m.Record.SealState(m.State)
		roster, rosterErr := m.Record.SealRoster(m.Roster)
		record, recordErr := m.Record.Seal()
		if err := errors.Join(stateErr, rosterErr, recordErr, entries(yield)); err != nil {
			return err
		}
		for _, e := range []archive.Entry{{Key: stateKey, Value: state}, {Key: rosterKey, Value: roster}, {Key: recordKey, Value: record}} {
			if err := yield(e); err != nil {
				return err
			}
		}
		return nil
	}
}

// Load writes entries to a real etcd.
func (c Client) Load(ctx context.Context, entries archive.Entries) error {
	lease, err := c.Grant(ctx, archive.Entry{Expires: true}.TTL())
	if err != nil {
		return err
	}
	return entries.InBatches(func(batch []archive.Entry) error {
		puts := make([]clientv3.Op, len(batch))
		for i, e := range batch {
			if puts[i] = clientv3.OpPut(e.Key, string(e.Value)); e.Expires {
				puts[i] = clientv3.OpPut(e.Key, string(e.Value), clientv3.WithLease(lease.ID))
			}
		}
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		_, err := c.Txn(ctx).Then(puts...).Commit()
		return c.explain(err)
	})
}

// Occupant returns the cluster that a datastore holds, and its epoch. The ID is empty if it holds none, and
// the error ErrForeign if it holds Kubernetes objects all the same.
func Occupant(ctx context.Context, store Store) (cluster.ID, uint64, error) {
	// In this order, no first server can come between the two and make its objects look like a stranger's.
	_, objects, err := store.Get(ctx, "/registry/namespaces/default")
	if err != nil {
		return "", 0, err
	}
	switch sealed, revision, err := store.Get(ctx, recordKey); {
	case err == nil && revision != 0:
		return cluster.Owner(sealed)
	case err == nil && objects != 0:
		return "", 0, ErrForeign
	default:
		return "", 0, err
	}
}

// ErrForeign is a datastore with another distribution's cluster in it, or half of a restore.
var ErrForeign = cluster.Refuse(cluster.Foreign, "the datastore holds Kubernetes objects, but no cluster of rove's")
