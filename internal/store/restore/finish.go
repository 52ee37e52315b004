package restore

import (
	"context"
	"errors"
	"io/fs"

	"rove/internal/base/datadir"
	"rove/internal/base/failpoint"
	"rove/internal/base/fsutil"
	"rove/internal/mesh/addrbook"
	"rove/internal/store/archive"
	"rove/internal/store/datastore"
)

// note is on disk from just before a restore takes effect until the disk agrees with it.
type note struct {
	archive.Manifest
	Embedded bool `json:"embedded"`
}

// Settle deals with a restore that was interrupted: it is finished if it took effect, and else forgotten.
// store is asked only if the restore was into an external datastore.
func Settle(ctx context.Context, dir datadir.Dir, store datastore.Store) error {
	n, err := fsutil.Load[note](dir.Restoring())
	if errors.Is(err, fs.ErrNotExist) {
		return errors.Join(fsutil.Remove(rebuilt(dir)), fsutil.Remove(string(dir.Scratch())))
	} else if err != nil {
		return err
	}
	if !n.Embedded {
		// With no store, this start is on the embedded etcd that the restore would have replaced.
		if store == nil {
			return fsutil.Remove(dir.Restoring())
		}
		occupant, epoch, err := datastore.Occupant(ctx, store)
		if err != nil {
			return err
		}
		if occupant != n.Record.ID() || epoch != n.Record.Epoch {
			return fsutil.Remove(dir.Restoring())
		}
	}
	return n.finish(dir)
}

// finish can be repeated from any point.
func (n note) finish(dir datadir.Dir) error {
	if old := dir.Etcd() + ".before-restore"; fsutil.Exists(dir.Etcd()) && (!n.Embedded || fsutil.Exists(rebuilt(dir))) {
		if err := fsutil.Remove(old); err != nil {
			return err
		}
		if err := fsutil.Rename(dir.Etcd(), old); err != nil {
			return err
		}
	}
	failpoint.Reach("restore/swapping")
	if n.Embedded && fsutil.Exists(rebuilt(dir)) {
		if err := fsutil.Rename(rebuilt(dir), dir.Etcd()); err != nil {
			return err
		}
	}
	stored, _ := fsutil.Load[addrbook.Stored](dir.Book())
	stored.NodeInfos = append(n.NodeInfos, stored.NodeInfos...)
	stored.States = append(stored.States, n.State)
	if err := errors.Join(
		fsutil.Save(dir.Book(), stored), fsutil.Save(dir.Roster(), n.Roster), fsutil.Save(dir.Record(), n.Record),
		datastore.WriteTokens(dir, n.Record), fsutil.Remove(dir.EtcdSeat()), fsutil.Remove(dir.ResetMarker()),
	); err != nil {
		return err
	}
	return fsutil.Remove(dir.Restoring())
}
