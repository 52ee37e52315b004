package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/failpoint"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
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
func (s *Snapshot) Fits(dir datadir.Dir, stated cluster.Settings) error {
	if own, err := fsutil.Load[cluster.Membership](dir.Membership()); err == nil && own.Trust.ID() != s.Header.Cluster {
		return fault.Errorf("the snapshot is of cluster %s, but %s belongs to cluster %s", s.Header.Cluster, dir, own.Trust.ID()).
			Remedy("check --data-dir; to leave that cluster, run rove reset --identity")
	}
	return s.Manifest.Record.Settings.Agrees(stated.Fixed())
}

// Target is where a snapshot goes.
type Target struct {
	// Node has no Member yet.
	Node     component.Node
	Self     cluster.Applicant
	Children *supervisor.Supervisor
	// Store is open if the datastore is external. Close stops whatever serves it.
	Store datastore.Client
	Close func()
}

// Into restores the snapshot.
func (s *Snapshot) Into(ctx context.Context, t Target) error {
	dir, kind := t.Node.DataDir, t.Node.Store.Kind
	var p past
	if record, err := fsutil.Load[cluster.Record](dir.Record()); err == nil {
		roster, _ := fsutil.Load[cluster.Roster](dir.Roster())
		p = past{epoch: record.Epoch, removed: roster.Removed, serverSecret: record.ServerSecret}
	}
	if kind != dsn.Embedded {
		if err := s.survey(ctx, t.Store, &p); err != nil {
			return err
		}
	}
	m, base, err := plan(s.Header, s.Manifest, p, t.Self, time.Now())
	if err != nil {
		return err
	}
	defer sweepVolumes(dir)
	if err := s.stageVolumes(ctx, t.Node.Config, m.Record.Epoch); err != nil {
		return err
	}
	entries := datastore.Followed(s.entries(ctx), m)
	if kind == dsn.Embedded {
		entry, _ := m.Roster.ByID(t.Self.Key.ID())
		t.Node.Member = entry.Member
		if err := buildEtcd(ctx, t, m.Record, base, entries); err != nil {
			return err
		}
	}
	// For embedded etcd this file is the last step. For the rest, it says what to look for in the datastore.
	pending := note{Manifest: m, Embedded: kind == dsn.Embedded}
	if err := fsutil.Save(dir.Restoring(), pending); err != nil {
		return err
	}
	if err := loadExternal(ctx, t, base, entries); err != nil {
		return err
	}
	failpoint.Reach("restore/loaded")
	return pending.finish(dir)
}

// stillness is longer than the two seconds at which a controller manager renews its lease.
const stillness = 4 * time.Second

// survey checks that an external datastore may be overwritten, and notes how far it had come.
func (s *Snapshot) survey(ctx context.Context, store datastore.Client, p *past) error {
	occupant, epoch, err := datastore.Occupant(ctx, store)
	if err != nil {
		return err
	}
	revision, err := store.Revision(ctx)
	if err != nil {
		return err
	}
	p.epoch, p.revision = max(p.epoch, epoch), revision
	switch needed := s.Header.Revision + revisionGap; {
	case occupant != "" && occupant != s.Header.Cluster:
		return fault.Errorf("the snapshot is of cluster %s, but %s holds cluster %s", s.Header.Cluster, store.Endpoint, occupant).Remedy("restore into a database of its own")
	case store.Endpoint.Kind == dsn.Etcd && (occupant != "" || revision < needed):
		return fault.Errorf("a client can neither replace an etcd's data in one step, nor raise its revision").
			Remedy("restore into an empty etcd that was made with: etcdutl snapshot restore EMPTY.db --mark-compacted --bump-revision %d", max(needed, revision+revisionGap))
	case occupant == "":
		return nil
	}
	time.Sleep(stillness)
	if later, err := store.Revision(ctx); err != nil || later == revision {
		return err
	}
	return fault.Errorf("%s is still being written to", store.Endpoint).Remedy("first stop rove on every server")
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
