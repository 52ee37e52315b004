package snapshots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/mesh/addrbook"
	"rove/internal/store/archive"
	"rove/internal/store/datastore"
	"rove/internal/store/volumes"
)

// Taker takes a server's snapshots.
type Taker struct {
	Config    config.Config
	Node      string
	Store     datastore.Client
	Record    cluster.Record
	NodeInfos func() []addrbook.Signed
	// Volumes is needed only for snapshots with volumes.
	Volumes volumes.Source
	// Kubernetes is the version that wrote the data, if not this one.
	Kubernetes string
}

// Write writes a snapshot to a file, which appears whole or not at all.
func (t Taker) Write(ctx context.Context, path string) error {
	header, manifest, entries, err := t.dump(ctx)
	if err != nil {
		return err
	}
	return writeFile(path, func(out io.Writer) error { return archive.Write(out, header, manifest, entries) })
}

func (t Taker) dump(ctx context.Context) (archive.Header, archive.Manifest, archive.Entries, error) {
	revision, err := t.Store.Revision(ctx)
	if err != nil {
		return archive.Header{}, archive.Manifest{}, nil, err
	}
	manifest, entries, err := t.Store.Dump(ctx, t.Record, revision)
	if err != nil {
		return archive.Header{}, manifest, nil, err
	}
	manifest.NodeInfos = t.NodeInfos()
	header := archive.Header{
		Created: time.Now().UTC().Truncate(time.Second), Node: t.Node, Revision: revision,
		Kubernetes: cmp.Or(t.Kubernetes, version.Kubernetes), Compressed: t.Config.Snapshots.Compress,
	}
	return header, manifest, entries, nil
}

func writeFile(path string, write func(io.Writer) error) error {
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(write(w)) }()
	return fsutil.Copy(path, r, fsutil.Private)
}

// Save puts a snapshot without volumes in the snapshot stores, and returns where it is. That is not empty if only S3 failed.
func (t Taker) Save(ctx context.Context) (locations []string, err error) {
	stores, storesErr := NewStores(t.Config)
	name := stores.folder.newName(t.series())
	t.sweep(stores.folder)
	if err := t.Write(ctx, stores.folder.path(name)); err != nil {
		return nil, err
	}
	locations, err = stores.upload(ctx, name)
	return locations, errors.Join(err, storesErr)
}

func (f folder) newName(series string) (name string) {
	for at := time.Now().Unix(); name == "" || fsutil.Exists(f.path(name)); at++ {
		name = fmt.Sprintf("%s-%d.snapshot", series, at)
	}
	return name
}

// upload copies a snapshot from the folder to the bucket, if there is one, and returns where it then is.
func (s Stores) upload(ctx context.Context, name string) ([]string, error) {
	path := s.folder.path(name)
	if s.bucket == nil {
		return []string{path}, nil
	}
	if err := s.bucket.put(ctx, name, path); err != nil {
		return []string{path}, fmt.Errorf("%s is saved, but was not copied to %w", path, err)
	}
	return []string{path, s.bucket.location(name)}, nil
}

// sweep deletes what a crash in the middle of a snapshot left behind.
func (Taker) sweep(f folder) {
	leftovers, _ := filepath.Glob(f.path(".*.snapshot.*.tmp"))
	for _, path := range leftovers {
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > time.Hour {
			_ = os.Remove(path)
		}
	}
}

func (t Taker) series() string { return t.Config.Snapshots.Name + "-" + t.Node }

// Prune deletes this node's oldest snapshots of the configured name, or of every name.
func (t Taker) Prune(ctx context.Context, everyName bool) ([]string, error) {
	stores, err := NewStores(t.Config)
	if err != nil {
		return nil, err
	}
	return stores.remove(ctx, func(s store, found []Info) []Info {
		keep := t.Config.Snapshots.Retention
		if _, remote := s.(*bucket); remote && t.Config.S3.Retention != nil {
			keep = *t.Config.S3.Retention
		}
		return surplus(found, func(series string) bool {
			series = plainSeries(series)
			// A bucket is shared, and only a full name tells node-1's series from big-node-1's.
			_, local := s.(folder)
			return series == t.series() || everyName && (series == config.OnDemand+"-"+t.Node || local && strings.HasSuffix(series, "-"+t.Node))
		}, keep)
	})
}

// retryAfter is how soon a scheduled snapshot that failed is tried again.
const retryAfter = 5 * time.Minute

// OnSchedule takes snapshots until ctx ends, and tells report how each went.
func (t Taker) OnSchedule(ctx context.Context, report func(error)) {
	// The wall clock is looked at again every minute, since it jumps and machines sleep.
	schedule := t.Config.Snapshots.Schedule
	for due := schedule.Next(time.Now()); observe.Sleep(ctx, min(time.Until(due), time.Minute)); {
		if now := time.Now().Round(0); now.Before(due) {
			if next := schedule.Next(now); next.Before(due) {
				due = next
			}
			continue
		}
		saved, err := t.takeScheduled(ctx)
		if len(saved) > 0 {
			_, pruneErr := t.Prune(ctx, false)
			err = errors.Join(err, pruneErr)
		}
		report(err)
		due = schedule.Next(time.Now())
		// Reading every volume again is too much work to repeat every few minutes.
		costly := len(saved) > 0 && t.Config.Snapshots.Volumes
		if err != nil && !costly && time.Until(due) > retryAfter {
			due = time.Now().Add(retryAfter).Round(0)
		}
	}
}
