// Package fsutil writes files so that a power cut leaves the old content or the new, reads the files that people
// write, notices which files in a folder have changed, and deletes trees without reaching through what is mounted in them.
package fsutil

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Private is the mode of keys and state.
const Private fs.FileMode = 0o600

// Write gives the file at path this content and mode. A file that has both already is not touched,
// so its watchers are not woken.
func Write(path string, data []byte, mode fs.FileMode) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
		if info, err := os.Stat(path); err == nil && info.Mode().Perm() == mode {
			return nil
		}
	}
	return Copy(path, bytes.NewReader(data), mode)
}

// Copy replaces the file at path with what r holds, making its folder if need be.
func Copy(path string, r io.Reader, mode fs.FileMode) error {
	dir := filepath.Dir(path)
	if err := MakeDir(dir, 0o755); err != nil {
		return err
	}
	tmp, err := os.CreateTemp(dir, "."+filepath.Base(path)+".*.tmp")
	if err != nil {
		return err
	}
	defer os.Remove(tmp.Name())

	_, err = io.Copy(tmp, r)
	if err := errors.Join(err, tmp.Chmod(mode), tmp.Sync(), tmp.Close()); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return Rename(tmp.Name(), path)
}

// RemoveUnfinished deletes what crashes have left of copies to path.
func RemoveUnfinished(path string) {
	dir, name := filepath.Split(path)
	leftovers, _ := fs.Glob(os.DirFS(dir), "."+name+".*.tmp")
	for _, leftover := range leftovers {
		_ = os.Remove(filepath.Join(dir, leftover))
	}
}

// Rename is a durable os.Rename within one folder.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncPath(filepath.Dir(to))
}

// Remove durably deletes a file or a tree, if it exists.
func Remove(path string) error {
	if !Exists(path) {
		return nil
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	}
	return syncPath(filepath.Dir(path))
}

// MakeDir is a durable os.MkdirAll.
func MakeDir(dir string, mode fs.FileMode) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parent := filepath.Dir(dir)
	if err := MakeDir(parent, 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(dir, mode); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncPath(parent)
}

// Exists is false only if path is known to be absent: what cannot be read is not taken for absent.
func Exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Save writes v as a private JSON file.
func Save[T any](path string, v T) error {
	data, err := json.MarshalIndent(v, "", "  ")
	if err != nil {
		return err
	}
	return Write(path, append(data, '\n'), Private)
}

// Load reads what Save wrote. A missing file is fs.ErrNotExist.
func Load[T any](path string) (T, error) {
	var v, zero T
	data, err := os.ReadFile(path)
	if err != nil {
		return zero, err
	}
	if err := json.Unmarshal(data, &v); err != nil {
		return zero, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return v, nil
}

func syncPath(dir string) error {
	d, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(d.Sync(), d.Close())
}

// WriteAll writes private files, by path.
func WriteAll(files map[string][]byte) error {
	var errs []error
	for path, data := range files {
		errs = append(errs, Write(path, data, Private))
	}
	return errors.Join(errs...)
}

// SyncTree makes a tree that another program wrote durable.
func SyncTree(root string) error {
	return filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return syncPath(path)
	})
}
