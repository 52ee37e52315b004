package fsutil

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

// RemoveTree deletes root, if it exists, but for the paths to keep, the mount points that it returns, and the
// folders that lead to those. It follows no link.
func RemoveTree(root string, keep ...string) (mounted []string, err error) {
	root = filepath.Clean(root)
	parent, points, err := below(filepath.Dir(root))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	resolved := filepath.Join(parent, filepath.Base(root))
	var kept []string
	for _, path := range keep {
		if rest, inside := strings.CutPrefix(filepath.Clean(path)+"/", root+"/"); inside {
			kept = append(kept, filepath.Join(resolved, rest))
		}
		// It may lie in root under another name.
		if target, err := filepath.EvalSymlinks(path); err == nil {
			kept = append(kept, target)
		}
	}
	return remove(resolved, points, kept)
}

func remove(path string, points, kept []string) (mounted []string, err error) {
	switch info, err := os.Lstat(path); {
	case slices.Contains(kept, path):
		return nil, nil
	case slices.Contains(points, path):
		return []string{path}, nil
	case !slices.ContainsFunc(slices.Concat(points, kept), func(inner string) bool { return strings.HasPrefix(inner, path+"/") }):
		return nil, os.RemoveAll(path)
	case err != nil || !info.IsDir():
		return nil, err // a link on the way to what is kept
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		more, failure := remove(filepath.Join(path, entry.Name()), points, kept)
		mounted = append(mounted, more...)
		err = errors.Join(err, failure)
	}
	return mounted, err
}
