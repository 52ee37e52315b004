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
	"strings"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/store/archive"
	"rove/internal/store/datastore"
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
	dir    datadir.Dir
	folder folder
	bucket *bucket // nil without etcd-s3
	// unread is whether there is a bucket that only etcd-s3-config-secret knows.
	unread bool
}

// ErrSecretUnread is why a command that works without rove does not see the bucket.
var ErrSecretUnread = errors.New("only a running server can read etcd-s3-config-secret")

// NewStores returns the snapshot stores of these settings. It touches none.
func NewStores(c config.Config) (s Stores, err error) {
	s.dir = c.DataDir
	s.folder = folder(cmp.Or(c.Snapshots.Dir, c.DataDir.Snapshots()))
	s.unread = c.S3.InSecret()
	if !c.S3.Enabled || s.unread {
		return s, nil
	}
	// An isolated copy is likely to run with the live cluster's settings.
	if record := s.record(); record.CopyOf != "" {
		c.S3.Folder = strings.TrimPrefix(strings.Trim(c.S3.Folder, "/")+"-copy-"+string(record.ID()), "-")
	}
	s.bucket, err = newBucket(c.S3)
	return s, err
}

// record is zero unless this disk is a server's.
func (s Stores) record() cluster.Record {
	record, _ := fsutil.Load[cluster.Record](s.dir.Record())
	return record
}

func (s Stores) all() []store {
	if s.bucket == nil {
		return []store{s.folder}
	}
	return []store{s.folder, s.bucket}
}

// fileName is SERIES-SECONDS.snapshot, where the series is a name and a node's.
var fileName = regexp.MustCompile(`^([^.].*)-(\d+)\.snapshot$`)

// List describes every snapshot, the oldest first. If one store fails, it returns the others' too.
func (s Stores) List(ctx context.Context) ([]Info, error) {
	all, err := s.headers(ctx)
	secrets, current := datastore.KnownSecrets(s.dir), s.record().ServerSecret
	for i, snapshot := range all {
		secret, known := secrets[snapshot.Token]
		all[i].Opens = known
		all[i].CurrentToken = known && secret == current
	}
	return all, err
}

func (s Stores) headers(ctx context.Context) (all []Info, err error) {
	all = []Info{}
	for _, store := range s.all() {
		found, listErr := describe(ctx, store, func(string) bool { return true })
		all = append(all, found...)
		err = errors.Join(err, listErr)
	}
	slices.SortStableFunc(all, func(a, b Info) int { return a.Created.Compare(b.Created) })
	return all, err
}

// describe lists the wanted names in a store, with what their headers say. One whose header does not read is listed all
// the same, with no time and no cluster.
func describe(ctx context.Context, s store, wanted func(name string) bool) ([]Info, error) {
	found, err := s.list(ctx)
	found = slices.DeleteFunc(found, func(snapshot Info) bool { return !wanted(snapshot.Name) })
	for i := range found {
		readHeader(ctx, &found[i], s)
	}
	return found, err
}

// headerPatience keeps a store that has gone silent from holding up a schedule.
const headerPatience = time.Minute

func headerOf(ctx context.Context, s store, name string) (archive.Header, error) {
	ctx, cancel := context.WithTimeout(ctx, headerPatience)
	defer cancel()
	file, err := s.open(ctx, name)
	if err != nil {
		return archive.Header{}, err
	}
	defer file.Close()
	return archive.ReadHeader(file)
}

func readHeader(ctx context.Context, info *Info, s store) {
	h, err := headerOf(ctx, s, info.Name)
	if err != nil {
		return
	}
	info.Created = h.Created
	info.Cluster = h.Cluster
	info.Token = h.Token
	info.Revision = h.Revision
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
		if s.unread {
			return nil, fault.Errorf("there is no snapshot %s on this machine, and %w", name, ErrSecretUnread).Remedy("give etcd-s3-bucket and the other etcd-s3 settings")
		}
		return nil, fault.Errorf("there is no snapshot %s", name).Remedy("give a file, or a name that rove snapshot list shows")
	}
}

// Delete deletes a snapshot from every store. Where clusters share its name, only that of the cluster own goes.
func (s Stores) Delete(ctx context.Context, name string, own cluster.ID) (removed []string, err error) {
	named := map[store][]Info{}
	anyOwn := false
	for _, store := range s.all() {
		found, listErr := describe(ctx, store, func(other string) bool { return other == name })
		err = errors.Join(err, listErr)
		named[store] = found
		anyOwn = anyOwn || len(found) > 0 && found[0].Cluster == own
	}
	for _, store := range s.all() {
		doomed := slices.DeleteFunc(named[store], func(s Info) bool { return anyOwn && s.Cluster != own && s.Cluster != "" })
		gone, removeErr := remove(ctx, store, doomed)
		removed = append(removed, gone...)
		err = errors.Join(err, removeErr)
	}
	if err == nil && len(removed) == 0 {
		err = fault.Errorf("there is no snapshot %s", name).Remedy("rove snapshot list shows them")
	}
	return removed, err
}

// remove returns where the snapshots were that it could delete.
func remove(ctx context.Context, s store, doomed []Info) (removed []string, err error) {
	for _, snapshot := range doomed {
		removeErr := s.remove(ctx, snapshot.Name)
		if removeErr == nil {
			removed = append(removed, snapshot.Location)
		}
		err = errors.Join(err, removeErr)
	}
	return removed, err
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

// Newest returns when the newest of its cluster's snapshots on a server's own disk was taken, or zero.
func Newest(ctx context.Context, c config.Config) (newest time.Time) {
	c.S3.Enabled = false
	stores, _ := NewStores(c)
	found, _ := stores.headers(ctx)
	own, now := stores.record().ID(), time.Now()
	for _, s := range found {
		if s.Cluster == own && !s.Created.After(now) {
			newest = s.Created
		}
	}
	return newest
}
