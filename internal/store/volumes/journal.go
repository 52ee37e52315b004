package volumes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	core "k8s.io/api/core/v1"

	"rove/internal/base/datadir"
	"rove/internal/base/failpoint"
	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/store/archive"
)

// Journal lists the volumes that a restore has yet to account for. It is written before the restore takes effect, and
// counts only on a server of its epoch: so it takes effect exactly when the restore does.
type Journal struct {
	Epoch   uint64    `json:"epoch"`
	Pending []Pending `json:"pending"`
}

// Pending is a volume in a Journal. Each of the last three fields is saved before the step that it makes repeatable.
type Pending struct {
	Item
	// Staged is the data on this server, if the snapshot held it, and Epoch is that of the restore that put it there.
	Staged Staged `json:"staged,omitempty"`
	Epoch  uint64 `json:"epoch,omitempty"`

	// Target is the node that was chosen for the data.
	Target string `json:"target,omitempty"`
	// Sent means that the target had all of it.
	Sent bool `json:"sent,omitempty"`
	// Replacement is the PersistentVolume that names the target, where that is another node.
	Replacement *core.PersistentVolume `json:"replacement,omitempty"`
}

func journalFile(dir datadir.Dir, epoch string) string {
	return dir.Server("volumes-" + epoch + ".json")
}

func (j Journal) file(dir datadir.Dir) string { return journalFile(dir, fmt.Sprint(j.Epoch)) }

// LoadJournal returns an epoch's journal, which is empty if nothing is pending.
func LoadJournal(dir datadir.Dir, epoch uint64) (Journal, error) {
	empty := Journal{Epoch: epoch}
	j, err := fsutil.Load[Journal](empty.file(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return empty, nil
	}
	return j, err
}

// Save writes the journal, or deletes it once it is empty.
func (j Journal) Save(dir datadir.Dir) error {
	if len(j.Pending) == 0 {
		return fsutil.Remove(j.file(dir))
	}
	return fsutil.Save(j.file(dir), j)
}

// Sweep deletes what was staged by restores that never took effect, or that a later one has replaced. epoch is the
// server's own. The data was only a copy of a snapshot's.
func Sweep(dir datadir.Dir, epoch uint64) error {
	current, err := LoadJournal(dir, epoch)
	if err != nil {
		return err
	}
	files, _ := fs.Glob(os.DirFS(dir.Server()), filepath.Base(journalFile(dir, "*")))
	for _, name := range files {
		if file := dir.Server(name); file != current.file(dir) {
			err = errors.Join(err, current.supersede(file))
		}
	}
	return err
}

func (j Journal) supersede(file string) error {
	other, err := fsutil.Load[Journal](file)
	if err != nil {
		return err
	}
	for _, p := range other.Pending {
		if p.Staged == "" || slices.ContainsFunc(j.Pending, func(own Pending) bool { return own.Staged == p.Staged }) {
			continue
		}
		if err := p.Staged.Discard(); err != nil {
			return err
		}
	}
	return fsutil.Remove(file)
}

// Restore is the part of a restore that deals with volumes.
type Restore struct {
	Dir datadir.Dir
	// Root is where this server keeps volumes.
	Root string
	// From is the server's epoch until now, or zero, and To is the restored cluster's.
	From, To  uint64
	Inventory Inventory
	// Read calls use with the archive, from its start.
	Read func(use func(*archive.Reader) error) error
}

// Stage unpacks the snapshot's volumes, and writes their journal. It changes no volume, and Sweep undoes it.
func (r Restore) Stage(ctx context.Context) error {
	if err := Sweep(r.Dir, r.From); err != nil {
		return err
	}
	former, err := LoadJournal(r.Dir, r.From)
	if err != nil {
		return err
	}
	journal := r.journal(former)
	if len(r.Inventory.Missing()) == len(r.Inventory) {
		return journal.Save(r.Dir)
	}
	if err := datadir.CheckDisk(r.Root); err != nil {
		return err
	}
	room, err := Room(r.Root)
	if err != nil {
		return err
	}
	if room < r.Inventory.Size() {
		return r.noRoom(fmt.Errorf("there is room for %s", Bytes(room)))
	}
	if err := errors.Join(journal.discardLeftovers(), journal.Save(r.Dir)); err != nil {
		return err
	}
	err = r.Read(func(in *archive.Reader) error { return journal.unpack(ctx, in) })
	if IsFull(err) {
		return r.noRoom(err)
	}
	if errors.Is(err, errUnpack) {
		return fault.Errorf("nothing was restored: %w", err).Remedy("give another disk as --default-local-storage-path, or leave the volumes out with --skip-volumes")
	}
	return err
}

func (r Restore) noRoom(cause error) error {
	return fault.Errorf("nothing was restored: the snapshot's volumes need %s in %s, but %w", Bytes(r.Inventory.Size()), r.Root, cause).
		Remedy("make room, give a larger disk as --default-local-storage-path, or leave them out with --skip-volumes")
}

// journal lists the snapshot's volumes. Where it has no data, that of an unfinished earlier restore stays in line.
func (r Restore) journal(former Journal) Journal {
	j := Journal{Epoch: r.To}
	for _, item := range r.Inventory {
		p := Pending{Item: item}
		earlier := slices.IndexFunc(former.Pending, func(p Pending) bool { return p.Name == item.Name && p.Held() })
		switch {
		case item.Held():
			p.Staged = StagedAt(filepath.Join(r.Root, filepath.Base(item.Path)), r.To)
			p.Epoch = r.To
		case earlier >= 0:
			p = former.Pending[earlier]
		}
		j.Pending = append(j.Pending, p)
	}
	return j
}

// discardLeftovers deletes what an abandoned restore of the same epoch staged, which would pass for this one's.
func (j Journal) discardLeftovers() (err error) {
	for _, p := range j.Pending {
		if p.Epoch == j.Epoch {
			err = errors.Join(err, p.Staged.Discard())
		}
	}
	return err
}

var errUnpack = errors.New("does not unpack")

func (j Journal) unpack(ctx context.Context, in *archive.Reader) error {
	if err := in.Entries(func(archive.Entry) error { return ctx.Err() }); err != nil {
		return err
	}
	_, err := in.Volumes(func(v archive.Volume, files io.Reader) error {
		i := slices.IndexFunc(j.Pending, func(p Pending) bool { return p.Name == v.Name && p.Epoch == j.Epoch })
		if i < 0 || j.Pending[i].Staged.Exists() { // two PersistentVolumes may name one folder
			return nil
		}
		if err := j.Pending[i].Staged.Fill(interruptible{ctx, files}); err != nil {
			return fmt.Errorf("the volume %s %w: %w", v, errUnpack, err)
		}
		failpoint.Reach("restore/volume-staged")
		return nil
	})
	return err
}
