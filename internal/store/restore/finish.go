package restore

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/failpoint"
	"rove/internal/base/fsutil"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
	"rove/internal/store/archive"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
)

// note is on disk from just before a restore takes effect until the disk agrees with it.
type note struct {
	archive.Manifest
	Embedded bool `json:"embedded"`
	// The first release wrote neither of these.
	Key identity.Key `json:"key,omitzero"`
	// Until names the folder in which etcd's former data is set aside.
	Until time.Time `json:"until,omitzero"`
	// AsOf is when the snapshot was taken, unless the restore has added something later.
	AsOf time.Time `json:"asOf,omitzero"`
}

func (n *note) save(dir datadir.Dir) error {
	n.Until = dir.UnusedTime(time.Now())
	return fsutil.Save(dir.Restoring(), n)
}

// Settle deals with a restore that was interrupted: it is finished if it took effect, and else forgotten.
// store is asked only if the restore was into an external datastore. Finishing changes the node's key.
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
	if n.Until.IsZero() {
		if err := n.save(dir); err != nil {
			return err
		}
	}
	return n.finish(dir)
}

// finish can be repeated from any point.
func (n *note) finish(dir datadir.Dir) error {
	if err := n.swapEtcd(dir); err != nil {
		return err
	}
	if n.Key.PrivateKey != nil {
		if err := identity.Replace(dir.Node(), n.Key); err != nil {
			return err
		}
	}
	stored, _ := fsutil.Load[addrbook.Stored](dir.Book())
	stored.NodeInfos = append(n.NodeInfos, stored.NodeInfos...)
	stored.States = append(stored.States, n.State)
	if err := errors.Join(
		fsutil.Save(dir.Book(), stored), fsutil.Save(dir.Roster(), n.Roster), fsutil.Save(dir.Record(), n.Record),
		datastore.WriteTokens(dir, n.Record), fsutil.Remove(dir.EtcdSeat()), fsutil.Remove(dir.ResetMarker()), fsutil.Remove(dir.Yielding()),
	); err != nil {
		return err
	}
	if err := n.saveMembership(dir); err != nil {
		return err
	}
	// A later restore goes by these times, and must not take this snapshot's tokens for newer than its own. Zero changes none.
	if err := errors.Join(os.Chtimes(dir.Record(), n.AsOf, n.AsOf), os.Chtimes(dir.Roster(), n.AsOf, n.AsOf)); err != nil {
		return err
	}
	return fsutil.Remove(dir.Restoring())
}

// saveMembership replaces the one that was for the former key.
func (n *note) saveMembership(dir datadir.Dir) error {
	_, err := datastore.Load(dir, n.Roster.Servers()[0].ID())
	return err
}

// swapEtcd moves only what is inside etcd's folder, since that may be a mount point.
func (n *note) swapEtcd(dir datadir.Dir) error {
	fresh := filepath.Join(rebuilt(dir), "member")
	if n.Embedded && !fsutil.Exists(fresh) {
		return fsutil.Remove(rebuilt(dir))
	}
	if _, err := etcd.SetAside(dir, n.Until); err != nil {
		return err
	}
	failpoint.Reach("restore/swapping")
	if !n.Embedded {
		return nil
	}
	if err := fsutil.MakeDir(dir.Etcd(), 0o700); err != nil {
		return err
	}
	if err := fsutil.Move(fresh, dir.EtcdMember()); err != nil {
		return err
	}
	return fsutil.Remove(rebuilt(dir))
}
