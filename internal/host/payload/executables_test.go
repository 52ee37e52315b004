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

// packStore packs a real program with a word at its end, in place of etcd's executable, and returns that one's name.
func packStore(t *testing.T, word string) (name string) {
	t.Helper()
	encoder, err := zstd.NewWriter(nil)
	must(t, err)
	program, err := os.ReadFile("/bin/true")
	must(t, err)
	name, program = programs.Executable(programs.Etcd), append(program, word...)
	before := packed
	t.Cleanup(func() { Register(before) })
	Register(fstest.MapFS{fmt.Sprintf("packed/%s.%x.zst", name, sha256.Sum256(program)): {Data: encoder.EncodeAll(program, nil)}})
	return name
}

func runs(t *testing.T, e *Executables, want string) {
	t.Helper()
	path, err := e.Path(programs.Etcd)
	must(t, err)
	cmd := exec.Command(path)
	cmd.Args[0] = "true"
	must(t, cmd.Run())
	endsWith(t, path, want)
}

func endsWith(t *testing.T, path, want string) {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	if !strings.HasSuffix(string(content), want) {
		t.Errorf("%s is not the build %q", path, want)
	}
}

func TestANodeKeepsStartingItsOwnBuild(t *testing.T) {
	dir := t.TempDir()
	packStore(t, "old")
	old := &Executables{Dir: dir, Keep: true}
	runs(t, old, "old")

	name := packStore(t, "new")
	runs(t, &Executables{Dir: dir, Keep: true}, "new")
	runs(t, old, "old")
	endsWith(t, filepath.Join(dir, name), "new")
}

func TestACommandNeitherRunsNorReplacesAnotherBuilds(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, packStore(t, "own"))
	must(t, fsutil.Write(path, []byte("other"), 0o755))
	runs(t, &Executables{Dir: dir}, "own")
	runs(t, &Executables{}, "own")
	endsWith(t, path, "other")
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
	runs(t, &Executables{Dir: "/dev/null/bin", Keep: true, Log: slog.New(slog.NewTextHandler(&log, nil))}, "own")
	if !strings.Contains(log.String(), "takes up memory") {
		t.Errorf("the log has %q", log.String())
	}
}
