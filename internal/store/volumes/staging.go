package volumes

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"rove/internal/base/fsutil"
	"rove/internal/store/filetree"
)

// Staged is a folder in which a volume's restored data waits. It is on the disk of the volume's own folder, so that
// one rename puts the data in place. If it exists, it is whole.
type Staged string

const stagingFolder = ".restore"

// StagedAt returns where the restore of an epoch keeps the data of the volume at a path.
func StagedAt(path string, epoch uint64) Staged {
	return Staged(filepath.Join(filepath.Dir(path), stagingFolder, strconv.FormatUint(epoch, 10)+"-"+filepath.Base(path)))
}

func (s Staged) partial() string { return string(s) + ".partial" }

// Exists reports whether the data is there.
func (s Staged) Exists() bool { return fsutil.Exists(string(s)) }

// Fill makes the folder from a filetree stream. A failure leaves nothing.
func (s Staged) Fill(files io.Reader) error {
	staging := filepath.Dir(string(s))
	// The volumes' folder and this one keep the host's users out.
	if err := errors.Join(fsutil.MakeDir(filepath.Dir(staging), 0o700), fsutil.MakeDir(staging, 0o700), fsutil.Remove(s.partial())); err != nil {
		return err
	}
	if err := filetree.Extract(files, s.partial()); err != nil {
		return errors.Join(err, s.Discard())
	}
	return fsutil.Rename(s.partial(), string(s))
}

// MoveTo puts the data at a path that does not exist.
func (s Staged) MoveTo(path string) error {
	if err := fsutil.Rename(string(s), path); err != nil {
		return err
	}
	return s.Discard()
}

// Discard deletes the data, if it is there.
func (s Staged) Discard() error {
	if err := fsutil.Remove(s.partial()); err != nil {
		return err
	}
	// It loses its name first, so that a crash leaves no half of it under that.
	if s.Exists() {
		if err := errors.Join(fsutil.Rename(string(s), s.partial()), fsutil.Remove(s.partial())); err != nil {
			return err
		}
	}
	_ = os.Remove(filepath.Dir(string(s))) // unless others wait there
	return nil
}
