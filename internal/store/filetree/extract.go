package filetree

import (
	"archive/tar"
	"cmp"
	"errors"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// Extract makes a new folder from a stream, and syncs it. Nobody else may be able to reach the folder meanwhile.
// After a failure, the caller deletes what there is of it.
func Extract(in io.Reader, folder string) error {
	if err := os.Mkdir(folder, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	top, err := root.Open(".")
	if err != nil {
		return err
	}
	defer top.Close()
	e := &extractor{root: root, top: top, buffer: make([]byte, bufferSize)}
	defer e.abandon()
	if _, err := read(in, e); err != nil {
		return err
	}
	return os.NewSyscallError("syncfs", unix.Syncfs(int(top.Fd())))
}

type extractor struct {
	root *os.Root
	top  *os.File
	// unfinished are the folders that lead to the last entry, and then that entry if it is a file. They get their
	// owners, modes and times last, since writing would change those.
	unfinished []unfinished
	buffer     []byte
}

type unfinished struct {
	*os.File
	header *tar.Header
}

func (e *extractor) last() unfinished { return e.unfinished[len(e.unfinished)-1] }

// parent is the folder in which the next entry goes.
func (e *extractor) parent() int {
	if len(e.unfinished) == 0 {
		return int(e.top.Fd())
	}
	return int(e.last().Fd())
}

func (e *extractor) add(h *tar.Header, size int64) error {
	if err := e.finishFile(); err != nil {
		return err
	}
	parent, name := e.parent(), path.Base(h.Name)
	switch h.Typeflag {
	case tar.TypeDir:
		if err := unix.Mkdirat(parent, name, 0o700); err != nil && name != "." {
			return err
		}
		return e.open(h, unix.O_RDONLY|unix.O_DIRECTORY)
	case tar.TypeReg:
		if err := e.open(h, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL); err != nil || size == 0 {
			return err
		}
		return e.last().Truncate(size)
	case tar.TypeLink:
		return e.root.Link(h.Linkname, h.Name)
	case tar.TypeSymlink:
		if err := unix.Symlinkat(h.Linkname, parent, name); err != nil {
			return err
		}
	default:
		if err := unix.Mkfifoat(parent, name, 0o600); err != nil {
			return err
		}
	}
	return describe(parent, h)
}

func (e *extractor) open(h *tar.Header, flags int) error {
	fd, err := unix.Openat(e.parent(), path.Base(h.Name), flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	e.unfinished = append(e.unfinished, unfinished{os.NewFile(uintptr(fd), h.Name), h})
	return nil
}

func (e *extractor) fill(offset int64, data io.Reader) error {
	_, err := io.CopyBuffer(io.NewOffsetWriter(e.last(), offset), data, e.buffer)
	return err
}

func (e *extractor) leave() error {
	if err := e.finishFile(); err != nil {
		return err
	}
	return e.finish()
}

func (e *extractor) finishFile() error {
	if len(e.unfinished) == 0 || e.last().header.Typeflag != tar.TypeReg {
		return nil
	}
	return e.finish()
}

func (e *extractor) finish() error {
	last := e.last()
	e.unfinished = e.unfinished[:len(e.unfinished)-1]
	// In this order, since a change of owner takes away a file's capabilities.
	return cmp.Or(describe(e.parent(), last.header), setAttributes(last), last.Close())
}

func (e *extractor) abandon() {
	for _, u := range e.unfinished {
		u.Close()
	}
}

// describe gives an entry its owner, mode and time.
func describe(parent int, h *tar.Header) error {
	name := path.Base(h.Name)
	if err := unix.Fchownat(parent, name, h.Uid, h.Gid, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return os.NewSyscallError("chown", err)
	}
	modified := unix.Timespec{Sec: h.ModTime.Unix(), Nsec: int64(h.ModTime.Nanosecond())}
	if err := unix.UtimesNanoAt(parent, name, []unix.Timespec{modified, modified}, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return os.NewSyscallError("utimes", err)
	}
	if h.Typeflag == tar.TypeSymlink {
		return nil
	}
	return os.NewSyscallError("chmod", unix.Fchmodat(parent, name, uint32(h.Mode&0o7777), 0))
}

// cannotHold reports whether a file system takes no attributes, or none so large. A disk that is full fails a write too.
func cannotHold(err error) bool {
	return errors.Is(err, unix.ENOTSUP) || errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.E2BIG) || errors.Is(err, unix.ERANGE)
}

// setAttributes sets as many as the file system can hold.
func setAttributes(u unfinished) error {
	for key, value := range u.header.PAXRecords {
		name, isAttribute := strings.CutPrefix(key, xattrRecord)
		if !isAttribute || !keptAttribute(name) {
			continue
		}
		if err := unix.Fsetxattr(int(u.Fd()), unescapeAttribute.Replace(name), []byte(value), 0); err != nil && !cannotHold(err) {
			return os.NewSyscallError("setxattr", err)
		}
	}
	return nil
}
