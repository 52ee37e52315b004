package snapshots

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	core "k8s.io/client-go/kubernetes/typed/core/v1"

	"rove/internal/base/datadir"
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
	// AsOf is when the data was last written, if that is not now.
	AsOf time.Time
	// Written, if set, is told of each file that holds a new snapshot.
	Written func(path string)
	// API is needed only for etcd-s3-config-secret.
	API core.CoreV1Interface

	// given are one command's settings, which go before that Secret's too.
	given []config.Flag
}

// Write writes a snapshot to a file, which appears whole or not at all.
func (t Taker) Write(ctx context.Context, path string) error {
	header, manifest, entries, err := t.dump(ctx)
	if err != nil {
		return err
	}
	if err := writeFile(path, func(out io.Writer) error { return archive.Write(out, header, manifest, entries) }); err != nil {
		return err
	}
	t.announce(path)
	return nil
}

func (t Taker) announce(path string) {
	if t.Written != nil {
		t.Written(path)
	}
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
	// The datastore's token need not be the one that this disk knows.
	if err := datastore.KeepTokens(t.Config.DataDir, manifest.Record); err != nil {
		return archive.Header{}, manifest, nil, err
	}
	manifest.NodeInfos = t.NodeInfos()
	header := archive.Header{
		Created: cmp.Or(t.AsOf, time.Now()).UTC().Truncate(time.Second), Node: t.Node, Revision: revision,
		Kubernetes: cmp.Or(t.Kubernetes, version.Kubernetes), Compressed: t.Config.Snapshots.Compress,
	}
	return header, manifest, entries, nil
}

func writeFile(path string, write func(io.Writer) error) error {
	if err := datadir.CheckDisk(path); err != nil {
		return err
	}
	r, w := io.Pipe()
	defer r.Close()
	go func() { w.CloseWithError(write(w)) }()
	return fsutil.Copy(path, r, fsutil.Private)
}

// Save puts a snapshot without volumes in the snapshot stores, and returns where it is. That is not empty if only S3 failed.
func (t Taker) Save(ctx context.Context) (locations []string, err error) {
	stores, storesErr := t.stores(ctx)
	name := stores.folder.newName(t.series())
	t.sweep(stores.folder)
	if err := t.Write(ctx, stores.folder.path(name)); err != nil {
		return nil, err
	}
	locations, err = stores.upload(ctx, name)
	return locations, errors.Join(err, storesErr)
}

func nameAt(series string, second int64) string { return fmt.Sprintf("%s-%d.snapshot", series, second) }

func (f folder) newName(series string) (name string) {
	for at := time.Now().Unix(); name == "" || fsutil.Exists(f.path(name)); at++ {
		name = nameAt(series, at)
	}
	return name
}

// upload copies a snapshot from the folder to the bucket, if there is one, and returns where it then is.
func (s Stores) upload(ctx context.Context, name string) ([]string, error) {
	path := s.folder.path(name)
	if s.bucket == nil {
		return []string{path}, nil
	}
	copied, err := s.bucket.add(ctx, name, path)
	if err != nil {
		return []string{path}, fmt.Errorf("%s is saved, but was not copied to %w", path, err)
	}
	return []string{path, copied}, nil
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
