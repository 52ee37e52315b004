// Package localpath provides the local-path StorageClass: a volume is a folder on the node of its first pod.
package localpath

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/mesh/wire"
	"rove/internal/store/volumes"
)

// request is about the folder Name in Root, or in the node's own place for volumes.
type request struct {
	Root string `json:"root"`
	Name string `json:"name"`
	// Delete makes folderMethod delete it.
	Delete bool `json:"delete"`
	// Epoch names a restore.
	Epoch uint64 `json:"epoch,omitempty"`
}

// folderMethod makes the folder, and returns its path.
const folderMethod wire.Method[request, string] = "volume"

// Folders is where a node keeps volumes unless it is told otherwise.
type Folders string

// locate returns the path of the folder that is asked for, if rove would make it.
func (f Folders) locate(r request) (string, error) {
	root := cmp.Or(r.Root, string(f))
	path := filepath.Join(root, r.Name)
	if !volumes.IsFolderName(r.Name) || !filepath.IsAbs(root) {
		return "", fmt.Errorf("%s is not a folder that rove would make for a volume", path)
	}
	// On a disk that is not mounted, a volume would look lost or empty.
	return path, datadir.CheckDisk(path)
}

func (f Folders) answer(r request) (string, error) {
	path, err := f.locate(r)
	if err != nil {
		return "", err
	}
	if r.Delete {
		mounted, err := fsutil.RemoveTree(path)
		if len(mounted) > 0 {
			return "", fmt.Errorf("something is mounted at %s: unmount it", mounted[0])
		}
		return path, err
	}
	datadir.NoteDisk(path) // an agent hears of default-local-storage-path only here
	// The pod may run as any user, and the folder above keeps the host's users out.
	return path, errors.Join(fsutil.MakeDir(filepath.Dir(path), 0o700), fsutil.MakeDir(path, 0o777), os.Chmod(path, 0o777))
}
