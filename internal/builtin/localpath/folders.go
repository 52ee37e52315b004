// Package localpath provides the local-path StorageClass: a volume is a folder on the node of its first pod.
package localpath

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/mesh"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
)

// request makes or deletes the folder Name in Root, or in the node's own place for volumes.
type request struct {
	Root   string `json:"root"`
	Name   string `json:"name"`
	Delete bool   `json:"delete"`
}

// folderMethod returns the folder's path.
const folderMethod wire.Method[request, string] = "volume"

// folderName keeps a PersistentVolume that someone has edited from having any other folder deleted.
var folderName = regexp.MustCompile(`^pvc-[0-9a-f-]{36}_[a-z0-9._-]+$`)

// Folders is where a node keeps volumes unless it is told otherwise.
type Folders string

// Serve lets servers ask for folders.
func (f Folders) Serve(m *mesh.Mesh) {
	wire.Handle(&m.Calls, folderMethod, func(_ context.Context, l *link.Link, r request) (string, error) {
		if !l.Peer.IsServer() {
			return "", errors.New("only a server may ask for a volume")
		}
		return f.answer(r)
	})
}

func (f Folders) answer(r request) (string, error) {
	root := cmp.Or(r.Root, string(f))
	path := filepath.Join(root, r.Name)
	if !folderName.MatchString(r.Name) || !filepath.IsAbs(root) {
		return "", fmt.Errorf("%s is not a folder that rove would make for a volume", path)
	}
	if err := datadir.CheckDisk(path); err != nil {
		return "", err
	}
	datadir.NoteDisk(root)
	if r.Delete {
		mounted, err := fsutil.RemoveTree(path)
		if len(mounted) > 0 {
			return "", fmt.Errorf("something is mounted at %s: unmount it", mounted[0])
		}
		return path, err
	}
	// The pod may run as any user, and the folder above keeps the host's users out.
	return path, errors.Join(fsutil.MakeDir(root, 0o700), fsutil.MakeDir(path, 0o777), os.Chmod(path, 0o777))
}
