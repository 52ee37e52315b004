package payload

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/klauspost/compress/zstd"

	"rove/internal/base/fsutil"
	"rove/internal/base/programs"
)

// packStore packs a script that prints a word, in place of etcd's executable, and returns that one's name.
func packStore(t *testing.T, word string) (name string) {
	t.Helper()
	encoder, err := zstd.NewWriter(nil)
	must(t, err)
	name, script := programs.Executable(programs.Etcd), []byte("#!/bin/sh\nprintf "+word)
	before := packed
	t.Cleanup(func() { Register(before) })
	Register(fstest.MapFS{fmt.Sprintf("packed/%s.%x.zst", name, sha256.Sum256(script)): {Data: encoder.EncodeAll(script, nil)}})
	return name
}

func prints(t *testing.T, e *Executables, want string) {
	t.Helper()
	path, err := e.Path(programs.Etcd)
	must(t, err)
	if got, err := exec.Command(path).CombinedOutput(); err != nil || string(got) != want {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestANodeKeepsStartingItsOwnBuild(t *testing.T) {
	dir := t.TempDir()
	packStore(t, "old")
	old := &Executables{Dir: dir, Keep: true}
	prints(t, old, "old")

	name := packStore(t, "new")
	prints(t, &Executables{Dir: dir, Keep: true}, "new")
	prints(t, old, "old")
	if kept, _ := os.ReadFile(filepath.Join(dir, name)); !strings.HasSuffix(string(kept), "new") {
		t.Errorf("the disk has %q", kept)
	}
}

func TestACommandNeitherRunsNorReplacesAnotherBuilds(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, packStore(t, "own"))
	must(t, fsutil.Write(path, []byte("#!/bin/sh\nprintf other"), 0o755))
	prints(t, &Executables{Dir: dir}, "own")
	prints(t, &Executables{}, "own")
	if kept, _ := os.ReadFile(path); !strings.HasSuffix(string(kept), "other") {
		t.Errorf("the disk has %q", kept)
	}
}

func TestSweepDeletesOnlyWhatWasHalfUnpacked(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{".rove-store.123.tmp", ".mine.123.tmp", "rove-store"} {
		must(t, fsutil.Write(filepath.Join(dir, name), nil, 0o600))
	}
	Sweep(dir)
	if left, _ := fs.Glob(os.DirFS(dir), "*"); !slices.Equal(left, []string{".mine.123.tmp", "rove-store"}) {
		t.Errorf("%q are left", left)
	}
}

func TestANodeThatCannotWriteRunsFromMemory(t *testing.T) {
	packStore(t, "own")
	var log strings.Builder
	prints(t, &Executables{Dir: "/dev/null/bin", Keep: true, Log: slog.New(slog.NewTextHandler(&log, nil))}, "own")
	if !strings.Contains(log.String(), "takes up memory") {
		t.Errorf("the log has %q", log.String())
	}
}
