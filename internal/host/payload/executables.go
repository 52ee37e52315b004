package payload

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"rove/internal/base/fault"
	"rove/internal/base/programs"
)

// Executables finds the executable of each of upstream's programs, and holds it open. So this process goes on starting
// its own build's, whatever becomes of the file.
//
// One that cannot be had in Dir is unpacked into memory. That serves a user who may not write there, a machine with no
// node, and a node whose disk is full.
type Executables struct {
	// Dir, if set, is where a node keeps them.
	Dir string
	// Keep allows unpacking into Dir.
	Keep bool
	// Log, if set, is told of one that had to go into memory.
	Log *slog.Logger

	mu     sync.Mutex
	byName map[string]*executable
}

// executable has a lock of its own, so that several are unpacked at once.
type executable struct {
	sync.Mutex
	path string
}

// Path returns what to run for a program, with that as argv[0]. It is good in this process, and for its children.
func (e *Executables) Path(program string) (string, error) {
	name := programs.Executable(program)
	held := e.named(name)
	held.Lock()
	defer held.Unlock()
	if held.path != "" {
		return held.path, nil
	}
	file, err := e.open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	held.path, err = holdOpen(file)
	return held.path, err
}

// holdOpen returns a path to a descriptor of the file that is never closed. A child reads the path as its own copy of
// that, since it may not look into a parent that allows no core dump.
func holdOpen(file *os.File) (string, error) {
	// Before exec, Go may overwrite the descriptor that follows one that it passes on. So the one before is held too.
	for before := -1; ; {
		fd, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, before+1)
		if err != nil {
			return "", err
		}
		if before >= 0 && fd == before+1 {
			return fmt.Sprint("/proc/self/fd/", fd), nil
		}
		if before >= 0 {
			unix.Close(before)
		}
		before = fd
	}
}

func (e *Executables) named(name string) *executable {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byName == nil {
		e.byName = map[string]*executable{}
	}
	if e.byName[name] == nil {
		e.byName[name] = &executable{}
	}
	return e.byName[name]
}

func (e *Executables) open(name string) (*os.File, error) {
	if e.Dir == "" {
		return inMemory(name)
	}
	file, err := e.onDisk(name)
	if err == nil {
		return file, nil
	}
	if e.Log != nil {
		e.Log.Warn("an executable takes up memory until rove restarts, since it cannot be kept on disk", "name", name, "error", err)
	}
	return inMemory(name)
}

func (e *Executables) onDisk(name string) (*os.File, error) {
	if NoExec(e.Dir) {
		return nil, fmt.Errorf("%s is mounted noexec", e.Dir)
	}
	file, err := openIntact(e.Dir, name)
	if err == nil || !e.Keep {
		return file, err
	}
	if err := unpack(e.Dir, name); err != nil {
		return nil, err
	}
	return os.Open(filepath.Join(e.Dir, name))
}

func inMemory(name string) (*os.File, error) {
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // Linux before 6.3 has no such flag, and needs none
		fd, err = unix.MemfdCreate(name, unix.MFD_CLOEXEC)
	}
	if err != nil {
		return nil, fault.Errorf("%s cannot be run from memory: %w", name, err).Remedy("run the command with sudo, on a node whose disk has room")
	}
	file := os.NewFile(uintptr(fd), name)
	err = read(name, func(plain io.Reader) error {
		_, err := io.Copy(file, plain)
		return err
	})
	if err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
