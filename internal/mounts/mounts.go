// Package mounts deletes trees without reaching through what is mounted in them.
package mounts

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// below returns root's real path, and the mount points strictly below it. A bind mount can be of the same
// device as its parent, so only the kernel's table tells.
func below(root string) (resolved string, points []string, err error) {
	if resolved, err = filepath.EvalSymlinks(root); err != nil {
		return "", nil, err
	}
	table, err := mountinfo.GetMounts(nil)
	for _, mount := range table {
		if strings.HasPrefix(mount.Mountpoint, strings.TrimSuffix(resolved, "/")+"/") {
			points = append(points, mount.Mountpoint)
		}
	}
	return resolved, points, err
}

// Detach unmounts whatever is below root, the newest first.
func Detach(root string) error {
	_, points, err := below(root)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, point := range slices.Backward(points) {
		// Propagation may have taken it already.
		if failure := unix.Unmount(point, unix.MNT_DETACH); failure != nil && !errors.Is(failure, unix.EINVAL) && !errors.Is(failure, unix.ENOENT) {
			err = errors.Join(err, fmt.Errorf("unmount %s: %w", point, failure))
		}
	}
	return err
}

// RemoveTree deletes root, if it exists, but for the mount points that it returns and the folders that lead to
// them. If root is a link, only the link goes.
func RemoveTree(root string) (mounted []string, err error) {
	parent, points, err := below(filepath.Dir(root))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return remove(filepath.Join(parent, filepath.Base(root)), points)
}

func remove(path string, points []string) (mounted []string, err error) {
	if slices.Contains(points, path) {
		return []string{path}, nil
	}
	if !slices.ContainsFunc(points, func(point string) bool { return strings.HasPrefix(point, path+"/") }) {
		return nil, os.RemoveAll(path)
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		more, failure := remove(filepath.Join(path, entry.Name()), points)
		mounted, err = append(mounted, more...), errors.Join(err, failure)
	}
	return mounted, err
}
