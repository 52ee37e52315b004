package restore

import (
	"context"
	"errors"
	"io/fs"

	"rove/internal/archive"
	"rove/internal/atomicfile"
	"rove/internal/book"
	"rove/internal/datadir"
	"rove/internal/datastore"
	"rove/internal/failpoint"
)

// note is on disk from just before a restore takes effect until the disk agrees with it.
type note struct {
	archive.Manifest
	Embedded bool `json:"embedded"`
}

// Settle deals with a restore that was interrupted: it is finished if it took effect, and else forgotten.
// store is asked only if the restore was into an external datastore.
func Settle(ctx context.Context, dir datadir.Dir, store datastore.Store) error {
	n, err := atomicfile.Load[note](dir.Restoring())
	if errors.Is(err, fs.ErrNotExist) {
		return errors.Join(atomicfile.Remove(rebuilt(dir)), atomicfile.Remove(string(dir.Scratch())))
	} else if err != nil {
		return err
	}
	if !n.Embedded {
		// With no store, this start is on the embedded etcd that the restore would have replaced.
		if store == nil {
			return atomicfile.Remove(dir.Restoring())
		}
		occupant, epoch, err := datastore.Occupant(ctx, store)
		if err != nil {
			return err
		}
		if occupant != n.Record.ID() || epoch != n.Record.Epoch {
			return atomicfile.Remove(dir.Restoring())
		}
	}
	return n.finish(dir)
}

// finish can be repeated from any point.
func (n note) finish(dir datadir.Dir) error {
	if old := dir.Etcd() + ".before-restore"; atomicfile.Exists(dir.Etcd()) && (!n.Embedded || atomicfile.Exists(rebuilt(dir))) {
		if err := atomicfile.Remove(old); err != nil {
			return err
		}
		if err := atomicfile.Rename(dir.Etcd(), old); err != nil {
			return err
		}
	}
	failpoint.Reach("restore/swapping")
	if n.Embedded && atomicfile.Exists(rebuilt(dir)) {
		if err := atomicfile.Rename(rebuilt(dir), dir.Etcd()); err != nil {
			return err
		}
	}
	stored, _ := atomicfile.Load[book.Stored](dir.Book())
	stored.Cards = append(n.Cards, stored.Cards...)
	if err := errors.Join(
		atomicfile.Save(dir.Book(), stored), atomicfile.Save(dir.Roster(), n.Roster), atomicfile.Save(dir.Record(), n.Record),
		datastore.WriteTokens(dir, n.Record), atomicfile.Remove(dir.EtcdSeat()), atomicfile.Remove(dir.ResetMarker()),
	); err != nil {
		return err
	}
	return atomicfile.Remove(dir.Restoring())
}
