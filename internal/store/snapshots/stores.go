// Package snapshots takes snapshots, and keeps them in a folder and in S3.
package snapshots

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/config"
	"rove/internal/store/archive"
)

// store is a place where snapshots are kept.
type store interface {
	// list gives only names, locations and sizes.
	list(context.Context) ([]Info, error)
	open(ctx context.Context, name string) (io.ReadCloser, error)
	remove(ctx context.Context, name string) error
}

// Stores are the places that the settings name.
type Stores struct {
	folder folder
	bucket *bucket // nil without etcd-s3
}

// NewStores returns the snapshot stores of these settings. It touches none.
func NewStores(c config.Config) (s Stores, err error) {
	s.folder = folder(cmp.Or(c.Snapshots.Dir, c.DataDir.Snapshots()))
	if c.S3.Enabled {
		s.bucket, err = newBucket(c.S3)
	}
	return s, err
}

func (s Stores) all() []store {
	if s.bucket == nil {
		return []store{s.folder}
	}
	return []store{s.folder, s.bucket}
}

// fileName is SERIES-SECONDS.snapshot, where the series is a name and a node's.
var fileName = regexp.MustCompile(`^([^.].*)-(\d+)\.snapshot$`)

// List describes every snapshot, the oldest first.
func (s Stores) List(ctx context.Context) ([]Info, error) {
	all := []Info{}
	for _, store := range s.all() {
		found, err := store.list(ctx)
		if err != nil {
			return nil, err
		}
		for _, snapshot := range found {
			// One whose header does not read is listed all the same, with no time.
			if file, err := store.open(ctx, snapshot.Name); err == nil {
				h, _ := archive.ReadHeader(file)
				snapshot.Created, snapshot.Cluster, snapshot.Token = h.Created, h.Cluster, h.Token
				file.Close()
			}
			all = append(all, snapshot)
		}
	}
	slices.SortStableFunc(all, func(a, b Info) int { return a.Created.Compare(b.Created) })
	return all, nil
}

// Find returns a way to open the snapshot that a path, or a name in a store, stands for.
func (s Stores) Find(name string) func(context.Context) (io.ReadCloser, error) {
	return func(ctx context.Context) (io.ReadCloser, error) {
		file, err := os.Open(name)
		if !errors.Is(err, fs.ErrNotExist) {
			return file, err
		}
		for _, store := range s.all() {
			if file, err := store.open(ctx, name); !errors.Is(err, fs.ErrNotExist) {
				return file, err
			}
		}
		return nil, fault.Errorf("there is no snapshot %s", name).Remedy("give a file, or a name that rove snapshot list shows")
	}
}

// remove deletes the snapshots that doomed picks from each store's, and returns where they were.
func (s Stores) remove(ctx context.Context, doomed func(store, []Info) []Info) (removed []string, err error) {
	for _, store := range s.all() {
		found, listErr := store.list(ctx)
		err = errors.Join(err, listErr)
		for _, snapshot := range doomed(store, found) {
			removeErr := store.remove(ctx, snapshot.Name)
			if err = errors.Join(err, removeErr); removeErr == nil {
				removed = append(removed, snapshot.Location)
			}
		}
	}
	return removed, err
}

// Delete deletes a snapshot from every store.
func (s Stores) Delete(ctx context.Context, name string) ([]string, error) {
	removed, err := s.remove(ctx, func(_ store, found []Info) []Info {
		return slices.DeleteFunc(found, func(s Info) bool { return s.Name != name })
	})
	if err == nil && len(removed) == 0 {
		err = fault.Errorf("there is no snapshot %s", name).Remedy("rove snapshot list shows them")
	}
	return removed, err
}

// surplus returns all but the newest keep of each series that is wanted. A keep of zero keeps all.
func surplus(found []Info, wanted func(series string) bool, keep int) (doomed []Info) {
	seconds := func(s Info) string { return fileName.FindStringSubmatch(s.Name)[2] }
	slices.SortFunc(found, func(a, b Info) int {
		return cmp.Or(cmp.Compare(len(seconds(b)), len(seconds(a))), cmp.Compare(seconds(b), seconds(a)))
	})
	seen := map[string]int{}
	for _, snapshot := range found {
		series := fileName.FindStringSubmatch(snapshot.Name)[1]
		if seen[series]++; keep > 0 && seen[series] > keep && wanted(series) {
			doomed = append(doomed, snapshot)
		}
	}
	return doomed
}

type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) list(context.Context) (found []Info, err error) {
	entries, err := os.ReadDir(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && fileName.MatchString(entry.Name()) {
			found = append(found, Info{Name: entry.Name(), Location: f.path(entry.Name()), Size: info.Size()})
		}
	}
	return found, err
}

func (f folder) open(_ context.Context, name string) (io.ReadCloser, error) {
	return os.Open(f.path(name))
}

func (f folder) remove(_ context.Context, name string) error { return fsutil.Remove(f.path(name)) }

// Newest returns when the newest snapshot on a server's own disk was taken, or zero.
func Newest(ctx context.Context, c config.Config) (newest time.Time) {
	c.S3.Enabled = false
	stores, _ := NewStores(c)
	found, _ := stores.List(ctx)
	for _, s := range found {
		if s.Created.After(newest) {
			newest = s.Created
		}
	}
	return newest
}
