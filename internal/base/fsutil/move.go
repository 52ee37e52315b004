package fsutil

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// Move durably moves a file, a link, or a tree of those, also to another file system, where it is private and appears
// whole or not at all. If the target exists, an earlier move got that far, and is finished.
func Move(from, to string) error {
	if !Exists(to) {
		err := Rename(from, to)
		if errors.Is(err, syscall.EXDEV) {
			err = copyAcross(from, to)
		}
		if err != nil {
			return err
		}
	}
	// Renaming it first keeps a crash from leaving half of it under its old name.
	doomed := from + ".moved"
	if Exists(from) {
		if err := errors.Join(Remove(doomed), os.Rename(from, doomed)); err != nil {
			return err
		}
	}
	return errors.Join(Remove(doomed), syncPath(filepath.Dir(from)))
}

func copyAcross(from, to string) error {
	if target, err := os.Readlink(from); err == nil {
		return errors.Join(os.Symlink(target, to), syncPath(filepath.Dir(to)))
	}
	file, err := os.Open(from)
	if err != nil {
		return err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return copyTree(from, to)
	}
	return Copy(to, file, Private)
}

func copyTree(from, to string) error {
	partial := to + ".partial"
	if err := errors.Join(Remove(partial), MakeDir(partial, 0o700)); err != nil {
		return err
	}
	if err := errors.Join(os.CopyFS(partial, os.DirFS(from)), SyncTree(partial)); err != nil {
		return errors.Join(err, Remove(partial))
	}
	return Rename(partial, to)
}
