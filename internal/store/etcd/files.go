package etcd

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
)

// HasData reports whether etcd has ever run in this data directory.
func HasData(dir datadir.Dir) bool {
	logs, _ := filepath.Glob(filepath.Join(dir.EtcdMember(), "wal", "*.wal"))
	return len(logs) > 0
}

// Discard deletes etcd's data. Its folder stays, since that may be a mount point.
func Discard(dir datadir.Dir) error { return fsutil.Remove(dir.EtcdMember()) }

// SetAside moves etcd's data out of its way, with copies of the record and the roster, which open it. It returns
// the new folder, which is laid out as the server's own. The time has to be an unused one, and after
// a crash the same again.
func SetAside(dir datadir.Dir, at time.Time) (folder string, err error) {
	folder = dir.SetAside(at)
	kept := func(path string) string { return folder + strings.TrimPrefix(path, dir.Server()) }
	if fsutil.Exists(kept(dir.EtcdMember())) && fsutil.Exists(dir.Etcd()) {
		return folder, fsutil.Move(dir.EtcdMember(), kept(dir.EtcdMember())) // which a crash may have cut short
	}
	if !fsutil.Exists(dir.EtcdMember()) {
		return folder, nil
	}
	if err := errors.Join(fsutil.MakeDir(folder, 0o700), fsutil.MakeDir(kept(dir.Etcd()), 0o700)); err != nil {
		return "", err
	}
	for _, path := range []string{dir.Record(), dir.Roster()} {
		text, err := os.ReadFile(path)
		if err == nil {
			err = fsutil.Write(kept(path), text, fsutil.Private)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
	}
	return folder, fsutil.Move(dir.EtcdMember(), kept(dir.EtcdMember()))
}
