package filetree

import (
	"archive/tar"
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Write streams a folder. It follows no link within it. If the folder cannot be read, the stream says so too.
func Write(out io.Writer, folder string) error {
	buffered := bufio.NewWriterSize(out, bufferSize)
	w := &writer{tar: tar.NewWriter(buffered), linked: map[inode]string{}, buffer: make([]byte, bufferSize)}
	failure := w.root(folder)
	if failure != nil {
		w.end.Failure = failure.Error()
	}
	end, err := json.Marshal(w.end)
	if err != nil {
		return err
	}
	last := &tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{endRecord: string(end)}}
	return cmp.Or(failure, w.tar.WriteHeader(last), w.tar.Close(), buffered.Flush())
}

type writer struct {
	tar *tar.Writer
	// linked has the first path of each file that has several.
	linked map[inode]string
	buffer []byte
	end    ending
}

// inode has a time as well, since a deleted file's number is soon given to another.
type inode struct {
	device, number uint64
	modified       unix.Timespec
}

func (w *writer) root(folder string) error {
	fd, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: folder, Err: err}
	}
	defer unix.Close(fd)
	return w.entry(fd, ".")
}

// child pins whatever has the name now. O_PATH opens no device, waits for no pipe, and follows no link.
func (w *writer) child(parent *os.File, name string) error {
	if len(name) > maxPath {
		w.end.Skipped.add(name)
		return nil
	}
	fd, err := unix.Openat(int(parent.Fd()), path.Base(name), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		w.end.Changed.add(name)
		return nil
	}
	if err != nil {
		return &fs.PathError{Op: "open", Path: name, Err: err}
	}
	defer unix.Close(fd)
	return w.entry(fd, name)
}

func (w *writer) entry(pinned int, name string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(pinned, &stat); err != nil {
		return &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	h := &tar.Header{
		Format: tar.FormatPAX, Name: name, Mode: int64(stat.Mode & 0o7777), Uid: int(stat.Uid), Gid: int(stat.Gid), ModTime: time.Unix(stat.Mtim.Unix()),
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return w.folder(pinned, h)
	case unix.S_IFREG:
		return w.file(pinned, h, stat)
	case unix.S_IFLNK:
		return w.symlink(pinned, h)
	case unix.S_IFIFO:
		h.Typeflag = tar.TypeFifo
		return w.tar.WriteHeader(h)
	case unix.S_IFSOCK:
		return nil
	default:
		w.end.Skipped.add(name)
		return nil
	}
}

// open opens what is pinned, whatever has its name by now, and adds its extended attributes to the header.
func open(pinned int, h *tar.Header) (*os.File, error) {
	fd, err := unix.Open("/proc/self/fd/"+strconv.Itoa(pinned), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: h.Name, Err: err}
	}
	file := os.NewFile(uintptr(fd), h.Name)
	if h.PAXRecords, err = attributes(fd); err != nil {
		file.Close()
		return nil, &fs.PathError{Op: "read the attributes of", Path: h.Name, Err: err}
	}
	return file, nil
}

func attributes(fd int) (map[string]string, error) {
	records := map[string]string{}
	size, err := unix.Flistxattr(fd, nil)
	if errors.Is(err, unix.ENOTSUP) || err == nil && size == 0 {
		return records, nil
	}
	buffer := make([]byte, 64<<10) // the kernel's limit for a list, and for a value
	if size, err = unix.Flistxattr(fd, buffer); err != nil {
		return nil, err
	}
	for name := range strings.SplitSeq(string(buffer[:size]), "\x00") {
		if !keptAttribute(name) {
			continue
		}
		size, err := unix.Fgetxattr(fd, name, buffer)
		if errors.Is(err, unix.ENODATA) {
			continue
		}
		if err != nil {
			return nil, err
		}
		records[xattrRecord+escapeAttribute.Replace(name)] = string(buffer[:size])
	}
	return records, nil
}

// A record's key ends at the first "=". This is how GNU tar gets round that.
var (
	escapeAttribute   = strings.NewReplacer("%", "%25", "=", "%3D")
	unescapeAttribute = strings.NewReplacer("%25", "%", "%3D", "=")
)

func (w *writer) folder(pinned int, h *tar.Header) error {
	dir, err := open(pinned, h)
	if err != nil {
		return err
	}
	defer dir.Close()
	h.Typeflag = tar.TypeDir
	if err := w.tar.WriteHeader(h); err != nil {
		return err
	}
	names, err := dir.Readdirnames(0)
	if errors.Is(err, fs.ErrNotExist) && h.Name != "." {
		w.end.Changed.add(h.Name)
		return nil
	}
	if err != nil {
		return err
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) { // a name that is made again may be listed twice
		if err := w.child(dir, path.Join(h.Name, name)); err != nil {
			return err
		}
	}
	return nil
}

func (w *writer) symlink(pinned int, h *tar.Header) error {
	size, err := unix.Readlinkat(pinned, "", w.buffer)
	if err != nil {
		return &fs.PathError{Op: "readlink", Path: h.Name, Err: err}
	}
	h.Typeflag = tar.TypeSymlink
	h.Linkname = string(w.buffer[:size])
	return w.tar.WriteHeader(h)
}

func (w *writer) file(pinned int, h *tar.Header, before unix.Stat_t) error {
	id := inode{before.Dev, before.Ino, before.Mtim}
	if first, seen := w.linked[id]; seen {
		h.Typeflag = tar.TypeLink
		h.Linkname = first
		return w.tar.WriteHeader(h)
	}
	if before.Nlink > 1 {
		w.linked[id] = h.Name
	}
	file, err := open(pinned, h)
	if err != nil {
		return err
	}
	defer file.Close()
	h.Typeflag = tar.TypeReg
	if err := w.content(file, h, before.Size); err != nil {
		return err
	}
	var after unix.Stat_t
	if err := unix.Fstat(pinned, &after); err != nil {
		return &fs.PathError{Op: "stat", Path: h.Name, Err: err}
	}
	if after.Size != before.Size || after.Ctim != before.Ctim {
		w.end.Changed.add(h.Name)
	}
	return nil
}

func (w *writer) content(file *os.File, h *tar.Header, size int64) error {
	if hole, err := file.Seek(0, unix.SEEK_HOLE); err != nil || hole >= size {
		return w.stretch(file, h, 0, size)
	}
	h.PAXRecords[sizeRecord] = strconv.FormatInt(size, 10)
	if err := w.tar.WriteHeader(h); err != nil {
		return err
	}
	for at := int64(0); at < size; {
		start, end, err := nextData(file, at)
		if errors.Is(err, unix.ENXIO) || start >= size {
			return nil // the rest is a hole
		}
		if err != nil {
			return err
		}
		at = min(max(end, start+1), size)
		part := &tar.Header{Format: tar.FormatPAX, Typeflag: tar.TypeReg, Name: h.Name, PAXRecords: map[string]string{offsetRecord: strconv.FormatInt(start, 10)}}
		if err := w.stretch(file, part, start, at-start); err != nil {
			return err
		}
	}
	return nil
}

func nextData(file *os.File, from int64) (start, end int64, err error) {
	if start, err = file.Seek(from, unix.SEEK_DATA); err != nil {
		return 0, 0, err
	}
	end, err = file.Seek(start, unix.SEEK_HOLE)
	return start, end, err
}

// stretch writes one entry. It has the promised size even if the file has shrunk or fails, so that the stream goes on.
func (w *writer) stretch(file *os.File, h *tar.Header, offset, size int64) error {
	h.Size = size
	if err := w.tar.WriteHeader(h); err != nil {
		return fmt.Errorf("%q: %w", h.Name, err)
	}
	copied, err := io.CopyBuffer(w.tar, io.NewSectionReader(file, offset, size), w.buffer)
	_, padErr := io.CopyBuffer(w.tar, io.LimitReader(zeros{}, size-copied), w.buffer)
	return cmp.Or(err, padErr)
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}
