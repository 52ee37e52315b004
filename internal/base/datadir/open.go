package datadir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
)

// Format is the version of the layout that this build reads and writes.
const Format = 1

// maxSocketPath is the room in a sockaddr_un.
const maxSocketPath = 107

// Check reports why Open would refuse the directory, and changes nothing.
func (d Dir) Check() error {
	if excess := len(d.Scratch().EtcdSocket()) - maxSocketPath; excess > 0 {
		return fault.Usagef("the data directory's path, %s, is too long for the sockets inside it", d).
			Remedy("choose a --data-dir that is %d characters shorter", excess)
	}
	if strings.ContainsAny(string(d), `,:%?#"\{`) {
		return fault.Usagef("the data directory's path, %s, has a character that components would misread", d).
			Remedy(`choose a --data-dir with none of , : %% ? # " \ {`)
	}
	if err := d.checkPlace(); err != nil {
		return err
	}
	if lock, err := os.Open(d.Lock()); err == nil {
		defer lock.Close()
		if err := d.flock(lock); err != nil {
			return err
		}
	}
	return d.checkFormat()
}

func (d Dir) checkPlace() error {
	if err := CheckDisk(d.Disks()...); err != nil {
		return err
	}
	return d.checkRoom()
}

// Busy reports whether a rove is running in the directory.
func (d Dir) Busy() bool {
	lock, err := os.Open(d.Lock())
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer lock.Close()
	return d.flock(lock) != nil
}

// IsRoves reports whether a rove has used the directory.
func (d Dir) IsRoves() bool { return fsutil.Exists(d.FormatFile()) }

// Open makes the directory if need be, and keeps every other rove off it until the lock is closed.
func (d Dir) Open() (lock io.Closer, err error) {
	if err := d.checkPlace(); err != nil {
		return nil, err
	}
	if err := fsutil.MakeDir(string(d), 0o755); err != nil {
		return nil, d.unwritable(err)
	}
	file, err := os.OpenFile(d.Lock(), os.O_RDWR|os.O_CREATE, fsutil.Private)
	if err != nil {
		return nil, d.unwritable(err)
	}
	if err := d.flock(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	if err := d.prepare(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func (d Dir) prepare() error {
	if err := d.checkFormat(); err != nil {
		return err
	}
	if err := d.noteFound(); err != nil {
		return d.unwritable(err)
	}
	// This comes before rove's own folders, which a second try would otherwise take for someone else's.
	if err := fsutil.Write(d.FormatFile(), fmt.Appendln(nil, Format), 0o644); err != nil {
		return d.unwritable(err)
	}
	if err := fsutil.MakeDir(d.Logs(), 0o700); err != nil {
		return d.unwritable(err)
	}
	for _, private := range []string{d.Node(), d.Server(), d.Sockets()} {
		// The mode is what keeps other users off the sockets, so a restored folder gets it again.
		if err := errors.Join(fsutil.MakeDir(private, 0o700), os.Chmod(private, 0o700)); err != nil {
			return d.unwritable(err)
		}
	}
	return nil
}

func (d Dir) flock(file *os.File) error {
	err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return fault.Errorf("another rove is running on %s", d).Remedy("stop it first; rove status shows what it is doing")
	}
	return err
}

func (d Dir) checkFormat() error {
	path := d.FormatFile()
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return d.unwritable(err)
	}
	switch found, err := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil:
		return fault.Errorf("%s is damaged", path).Remedy("if no newer rove has used this directory, delete that file")
	case found > Format:
		return fault.Errorf("%s has format %d, and this rove reads up to %d", d, found, Format).Remedy("run the newer rove that wrote it")
	}
	return nil
}

func (d Dir) unwritable(err error) error {
	return fault.Errorf("cannot use the data directory: %w", err).Remedy("run as root, or give a writable --data-dir")
}
