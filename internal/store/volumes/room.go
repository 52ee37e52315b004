package volumes

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"golang.org/x/sys/unix"

	"rove/internal/base/fsutil"
)

// Room is how much may be written to the disk that has, or would have, a path. It spares a twentieth of the disk, up to
// 1 GiB, since etcd and pods may need the same one.
func Room(path string) (int64, error) {
	return roomSparing(path, func(size int64) int64 { return min(size/20, 1<<30) })
}

// RoomBesidePods is Room for what can wait. It spares a sixteenth of the disk, since the kubelet evicts pods at a twentieth.
func RoomBesidePods(path string) (int64, error) {
	return roomSparing(path, func(size int64) int64 { return size / 16 })
}

func roomSparing(path string, share func(size int64) int64) (int64, error) {
	for !fsutil.Exists(path) {
		path = filepath.Dir(path)
	}
	var disk unix.Statfs_t
	if err := unix.Statfs(path, &disk); err != nil {
		return 0, fmt.Errorf("measure the disk of %s: %w", path, err)
	}
	spared := share(int64(disk.Blocks) * disk.Bsize)
	return max(int64(disk.Bavail)*disk.Bsize-spared, 0), nil
}

// IsFull reports whether an error is for want of room.
func IsFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// Sparing returns a writer that fails rather than take more than the Room of a path.
func Sparing(out io.Writer, path string) io.Writer { return &sparing{out: out, path: path, room: Room} }

// SparingPods is Sparing by RoomBesidePods.
func SparingPods(out io.Writer, path string) io.Writer {
	return &sparing{out: out, path: path, room: RoomBesidePods}
}

type sparing struct {
	out  io.Writer
	path string
	room func(path string) (int64, error)
	// allowed may be written before the disk is measured again.
	allowed int64
}

func (s *sparing) Write(p []byte) (int, error) {
	size := int64(len(p))
	if s.allowed < size {
		room, err := s.room(s.path)
		if err != nil {
			return 0, err
		}
		if room < size {
			return 0, unix.ENOSPC
		}
		s.allowed = min(room, 16<<20)
	}
	s.allowed -= size
	return s.out.Write(p)
}

// Bytes writes a size for a person.
func Bytes(size int64) string {
	switch {
	case size >= 1<<30:
		return fmt.Sprintf("%.1f GiB", float64(size)/(1<<30))
	case size >= 1<<20:
		return fmt.Sprintf("%.1f MiB", float64(size)/(1<<20))
	default:
		return fmt.Sprintf("%d KiB", size>>10)
	}
}
