package payload

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"rove/internal/base/fault"
)

// NoExec reports whether a folder is mounted noexec.
func NoExec(dir string) bool { return mountFlags(dir)&unix.MS_NOEXEC != 0 }

// mountFlags returns zero if the folder is missing. The flags that matter here have the same values as for mount.
func mountFlags(dir string) uintptr {
	var disk unix.Statfs_t
	if unix.Statfs(dir, &disk) != nil {
		return 0
	}
	return uintptr(disk.Flags)
}

// AllowExec lets the programs in dir run on a disk that is mounted noexec, as /var is on hardened hosts. It mounts dir
// on itself without that option, so the rest of the disk keeps it.
func AllowExec(dir string) error {
	if !NoExec(dir) {
		return nil
	}
	kept := mountFlags(dir) & (unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV)
	err := unix.Mount(dir, dir, "", unix.MS_BIND, "")
	if err == nil {
		if err = unix.Mount("", dir, "", unix.MS_BIND|unix.MS_REMOUNT|kept, ""); err != nil {
			_ = unix.Unmount(dir, unix.MNT_DETACH)
		}
	}
	if err != nil {
		return fault.Errorf("%s is mounted noexec, and cannot be mounted otherwise: %w", dir, err).Remedy("mount it with exec, or choose another --data-dir")
	}
	return nil
}

// RevokeExec undoes AllowExec.
func RevokeExec(dir string) error {
	var own, parent unix.Stat_t
	sameDisk := unix.Lstat(dir, &own) == nil && unix.Stat(filepath.Dir(dir), &parent) == nil && own.Dev == parent.Dev
	if !sameDisk || own.Mode&unix.S_IFMT != unix.S_IFDIR || NoExec(dir) || !NoExec(filepath.Dir(dir)) {
		return nil
	}
	return unix.Unmount(dir, unix.MNT_DETACH)
}
