package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"rove/internal/base/clock"
	"rove/internal/base/datadir"
	"rove/internal/base/failpoint"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/config/dsn"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
	"rove/internal/store/archive"
	"rove/internal/store/datastore"
	"rove/internal/store/sqlstore"
	"rove/internal/store/volumes"
)

// Snapshot is an archive that has been read to its end, and found whole.
type Snapshot struct {
	Header   archive.Header
	Manifest archive.Manifest
	Entries  int
	Volumes  volumes.Inventory

	open   func(context.Context) (io.ReadCloser, error)
	secret string
}

// Verify reads a whole archive, and changes nothing.
func Verify(ctx context.Context, open func(context.Context) (io.ReadCloser, error), secret string) (Snapshot, error) {
	s := Snapshot{open: open, secret: secret}
	err := s.read(ctx, func(r *archive.Reader) error {
		s.Header, s.Manifest = r.Header, r.Manifest
		err := r.Entries(func(e archive.Entry) error {
			s.Entries++
			s.Volumes.Note(e)
			return ctx.Err()
		})
		if err != nil {
			return err
		}
		return s.Volumes.Verify(ctx, r)
	})
	return s, err
}

func (s *Snapshot) read(ctx context.Context, use func(*archive.Reader) error) error {
	file, err := s.open(ctx)
	if err != nil {
		return err
	}
	defer file.Close()
	r, err := archive.Open(file, s.secret)
	if err != nil {
		return err
	}
	return use(r)
}

func (s *Snapshot) entries(ctx context.Context) archive.Entries {
	return func(yield func(archive.Entry) error) error {
		return s.read(ctx, func(r *archive.Reader) error {
			if r.Header != s.Header {
				return errors.New("the snapshot was replaced while it was being restored")
			}
			count := 0
			return r.Entries(func(e archive.Entry) error {
				if count++; count == s.Entries/2 {
					failpoint.Reach("restore/half-loaded")
				}
				return yield(e)
			})
		})
	}
}

// Fits returns why the snapshot cannot be restored onto this disk with these settings.
func (s *Snapshot) Fits(dir datadir.Dir, stated cluster.Settings, isolated bool) error {
	var owner cluster.ID
	if record, err := fsutil.Load[cluster.Record](dir.Record()); err == nil {
		owner = record.ID()
	} else if own, err := fsutil.Load[cluster.Membership](dir.Membership()); err == nil {
		owner = own.Trust.ID()
	}
	switch {
	case owner != "" && isolated:
		return fault.Errorf("an isolated restore makes a new cluster, but %s belongs to cluster %s", dir, owner).
			Remedy("use another machine; to take this one out of that cluster, run rove reset --identity")
	case owner != "" && owner != s.Header.Cluster:
		return fault.Errorf("the snapshot is of cluster %s, but %s belongs to cluster %s", s.Header.Cluster, dir, owner).
			Remedy("check --data-dir; to leave that cluster, run rove reset --identity")
	}
	return s.Manifest.Record.Settings.Allows(stated)
}

// Preview returns what Into would do, as far as that is known without asking an external datastore. It changes nothing.
func (s *Snapshot) Preview(dir datadir.Dir, in Intent) (Plan, error) {
	return plan(s.Header, s.Manifest, readPast(dir, s.Header, s.Manifest.Record.Trust()), in, clock.Plausible())
}

// Target is where a snapshot goes.
type Target struct {
	// Node has no Member yet.
	Node     component.Node
	Children *supervisor.Supervisor
	// Store is open if the datastore is external. Close stops whatever serves it.
	Store datastore.Client
	Close func()
	// Preserve is called before the cluster in an external datastore is replaced, with a record that opens it.
	Preserve func(context.Context, cluster.Record) error
}

// Outcome is what a restore has done.
type Outcome struct {
	Plan
	// SetAside is the folder with embedded etcd's former data, if there was any.
	SetAside string
}

// Into restores the snapshot.
func (s *Snapshot) Into(ctx context.Context, t Target, in Intent) (Outcome, error) {
	dir, embedded := t.Node.DataDir, t.Node.Store.Kind == dsn.Embedded
	p := readPast(dir, s.Header, s.Manifest.Record.Trust())
	onDisk, _ := fsutil.Load[cluster.Record](dir.Record())
	s.Manifest.Record.Settings = s.Manifest.Record.Settings.KeepingBackend(onDisk.Settings.Changed, t.Node.Cluster.Backend)
	if !embedded {
		if err := s.claim(ctx, t, in, &p); err != nil {
			return Outcome{}, err
		}
	}
	planned, err := plan(s.Header, s.Manifest, p, in, clock.Plausible())
	if err != nil {
		return Outcome{}, err
	}
	defer sweepVolumes(dir)
	if err := s.stageVolumes(ctx, t.Node.Config, planned.Record.Epoch); err != nil {
		return Outcome{}, err
	}
	entries := datastore.Followed(s.entries(ctx), planned.Manifest)
	if embedded {
		entry, _ := planned.Roster.ByID(in.Key.ID())
		t.Node.Member = entry.Member
		if err := buildEtcd(ctx, t, planned.Record, planned.base, entries); err != nil {
			return Outcome{}, err
		}
	}
	// For embedded etcd this file is the last step. For the rest, it says what to look for in the datastore.
	pending := note{Manifest: planned.Manifest, Embedded: embedded, Key: in.Key, AsOf: planned.asOf}
	if err := pending.save(dir); err != nil {
		return Outcome{}, err
	}
	if err := loadExternal(ctx, t, planned.base, entries); err != nil {
		return Outcome{}, err
	}
	failpoint.Reach("restore/loaded")
	done := Outcome{Plan: planned}
	if fsutil.Exists(dir.EtcdMember()) {
		done.SetAside = dir.SetAside(pending.Until)
	}
	return done, pending.finish(dir)
}

// stillness is longer than the two seconds at which a controller manager renews its lease.
const stillness = 4 * time.Second

// claim checks that an external datastore may be overwritten, and notes how far it had come.
func (s *Snapshot) claim(ctx context.Context, t Target, in Intent, p *past) error {
	store := t.Store
	occupant, epoch, err := datastore.Occupant(ctx, store)
	if err != nil {
		return err
	}
	if p.revision, err = store.Revision(ctx); err != nil {
		return err
	}
	switch needed := s.Header.Revision + revisionGap; {
	case occupant != "" && in.Isolated:
		return fault.Errorf("an isolated restore makes a new cluster, but %s holds cluster %s", store.Endpoint, occupant).Remedy("restore into a database of its own")
	case occupant != "" && occupant != s.Header.Cluster:
		return fault.Errorf("the snapshot is of cluster %s, but %s holds cluster %s", s.Header.Cluster, store.Endpoint, occupant).Remedy("restore into a database of its own")
	case store.Endpoint.Kind == dsn.Etcd && (occupant != "" || p.revision < needed):
		return fault.Errorf("a client can neither replace an etcd's data in one step, nor raise its revision").
			Remedy("restore into an empty etcd that was made with: etcdutl snapshot restore EMPTY.db --mark-compacted --bump-revision %d", max(needed, p.revision+revisionGap))
	case occupant == "":
		return nil
	}
	observe.Sleep(ctx, stillness)
	if later, err := store.Revision(ctx); err != nil {
		return err
	} else if later != p.revision {
		return fault.Errorf("%s is still being written to", store.Endpoint).Remedy("first stop rove on every server")
	}
	keys := s.Manifest.Record
	keys.Epoch = epoch
	p.epoch = max(p.epoch, epoch)
	p.addDatastore(ctx, store, keys, s.Header)
	return t.Preserve(ctx, keys)
}

func loadExternal(ctx context.Context, t Target, base int64, entries archive.Entries) error {
	switch e := t.Node.Store; e.Kind {
	case dsn.Embedded:
		return nil
	case dsn.Etcd:
		return t.Store.Load(ctx, entries)
	default:
		t.Close() // kine would take the jump in revisions for a gap, and fill it
		db, err := sqlstore.Open(ctx, e)
		if err != nil {
			return err
		}
		defer db.Close()
		if err := db.Load(ctx, base, entries); err != nil {
			return fmt.Errorf("load %s: %w", e, err)
		}
		return nil
	}
}
