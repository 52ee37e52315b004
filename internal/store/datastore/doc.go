package datastore

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
)

const (
	ownPrefix    = "/rove/"
	recordKey    = ownPrefix + "record"
	rosterKey    = ownPrefix + "roster"
	stateKey     = ownPrefix + "state"
	nodeInfosKey = ownPrefix + "cards"
)

// ErrEmpty is a datastore without the cluster that this disk belongs to.
var ErrEmpty = errors.New("this server belongs to a cluster, but the datastore is empty; rove will not create another over it: check datastore-endpoint, or restore a snapshot")

// Doc is one sealed value in the datastore. Its Value is the newest version seen, which starts as the
// copy on disk, so it is there with no quorum.
type Doc[T any] struct {
	observe.Value[T]
	store     Store
	key, path string
	seal      func(T) ([]byte, error)
	open      func([]byte) (T, error)
	// optional makes a value that is absent the zero one.
	optional bool
	// after, if set, adds to a version what may not be lost of the last one.
	after func(v, last T) T

	mu       sync.Mutex
	revision int64
}

// Docs are all that a server keeps in the datastore.
type Docs struct {
	Record *Doc[cluster.Record]
	Roster *Doc[cluster.Roster]
	// State has its copy on disk in the address book. It is zero until a server has written one.
	State *Doc[cluster.SignedState]
	// NodeInfos has no copy on disk, and is used only with an external datastore.
	NodeInfos *Doc[NodeInfos]
}

// NodeInfos holds each server's node info.
type NodeInfos map[identity.ID]addrbook.Signed

// NewDocs starts from the copies on disk.
func NewDocs(store Store, dir datadir.Dir, record cluster.Record, roster cluster.Roster) Docs {
	d := Docs{
		&Doc[cluster.Record]{store: store, key: recordKey, path: dir.Record(), seal: cluster.Record.Seal, open: record.OpenRecord},
		&Doc[cluster.Roster]{store: store, key: rosterKey, path: dir.Roster(), seal: record.SealRoster, open: record.OpenRoster, after: cluster.Roster.After},
		&Doc[cluster.SignedState]{store: store, key: stateKey, optional: true, seal: record.SealState, open: record.OpenState},
		&Doc[NodeInfos]{
			store: store, key: nodeInfosKey, optional: true,
			seal: func(c NodeInfos) ([]byte, error) { return cluster.Seal(record, "cards", c) },
			open: func(sealed []byte) (NodeInfos, error) { return cluster.Open[NodeInfos](record, "cards", sealed) },
		},
	}
	d.Record.Set(record)
	d.Roster.Set(roster)
	return d
}

// Fetch returns the datastore's current version.
func (d *Doc[T]) Fetch(ctx context.Context) (T, error) {
	v, _, err := d.fetch(ctx)
	return v, err
}

func (d *Doc[T]) fetch(ctx context.Context) (v T, revision int64, err error) {
	sealed, revision, err := d.store.Get(ctx, d.key)
	if err != nil || revision == 0 && d.optional {
		return v, 0, err
	} else if revision == 0 {
		return v, 0, ErrEmpty
	}
	if v, err = d.open(sealed); err != nil {
		return v, 0, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.after != nil {
		v = d.after(v, d.Get())
	}
	if revision <= d.revision {
		return v, revision, nil
	}
	// The value is set even if the disk is full: a removal has to take effect.
	defer d.Set(v)
	if d.path != "" {
		err = fsutil.Save(d.path, v)
	}
	if err == nil {
		d.revision = revision
	}
	return v, revision, err
}

// Update applies change to the current version, again if another server got in first. On a value that is
// absent, change has to be one that does nothing the second time.
func (d *Doc[T]) Update(ctx context.Context, change func(T) (T, error)) (T, error) {
	for {
		old, revision, err := d.fetch(ctx)
		if err != nil {
			return old, err
		}
		next, err := change(old)
		if err != nil || reflect.DeepEqual(next, old) {
			return old, err
		}
		sealed, err := d.seal(next)
		if err != nil {
			return old, err
		}
		if swapped, err := d.store.Swap(ctx, d.key, sealed, revision); err != nil {
			return old, err
		} else if swapped {
			// kine can say so of an insert that lost a race. The next round sees what is really there.
			if now, err := d.Fetch(ctx); err != nil || revision != 0 {
				return now, err
			}
		}
	}
}

// Follow keeps the value current until ctx ends, and tells report how each read went.
func (d *Doc[T]) Follow(ctx context.Context, report func(error)) {
	for {
		_, revision, err := d.fetch(ctx)
		if ctx.Err() != nil {
			return
		}
		if report(err); err == nil {
			d.store.Await(ctx, d.key, revision)
		} else {
			observe.Sleep(ctx, 500*time.Millisecond)
		}
	}
}
