package fsutil

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func stat(t *testing.T, path string) fs.FileInfo {
	t.Helper()
	info, err := os.Stat(path)
	must(t, err)
	return info
}

// files lists what is below a folder, but for folders.
func files(t *testing.T, top string) string {
	t.Helper()
	var paths []string
	must(t, fs.WalkDir(os.DirFS(top), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return strings.Join(paths, " ")
}

func TestWriteReplacesOnlyWhatDiffers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "folder", "file")
	must(t, Write(path, []byte("one"), 0o644))
	for _, step := range []struct {
		text     string
		mode     fs.FileMode
		replaced bool
	}{{"one", 0o644, false}, {"one", 0o600, true}, {"two", 0o600, true}, {"", 0o600, true}} {
		before := stat(t, path)
		must(t, Write(path, []byte(step.text), step.mode))
		after := stat(t, path)
		text, _ := os.ReadFile(path)
		if string(text) != step.text || after.Mode() != step.mode || os.SameFile(before, after) == step.replaced {
			t.Errorf("%+v: got %q and %s", step, text, after.Mode())
		}
	}
}

func TestFailedCopyLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	must(t, WriteAll(map[string][]byte{dir + "/file": []byte("old")}))
	err := Copy(dir+"/file", io.MultiReader(strings.NewReader("ne"), iotest.ErrReader(io.ErrUnexpectedEOF)), Private)
	if text, _ := os.ReadFile(dir + "/file"); !errors.Is(err, io.ErrUnexpectedEOF) || string(text) != "old" || files(t, dir) != "file" {
		t.Errorf("got %q among %s: %v", text, files(t, dir), err)
	}
}

func TestLoadTellsAbsentFromDamaged(t *testing.T) {
	type state struct{ A, B int }
	path := filepath.Join(t.TempDir(), "state.json")
	if _, err := Load[state](path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("absent: %v", err)
	}
	must(t, Save(path, state{1, 2}))
	if got, err := Load[state](path); err != nil || got != (state{1, 2}) || stat(t, path).Mode() != 0o600 {
		t.Errorf("saved: %v, %v", got, err)
	}
	for _, text := range []string{"", `{"A": 1`, `{"A": 1, "B": "two"}`} {
		must(t, Write(path, []byte(text), Private))
		if got, err := Load[state](path); got != (state{}) || !strings.Contains(fmt.Sprint(err), "is damaged") {
			t.Errorf("%q: %v, %v", text, got, err)
		}
	}
}

func TestRemoveTakesALinkAndNotItsTarget(t *testing.T) {
	dir := t.TempDir()
	must(t, errors.Join(Write(dir+"/target/file", nil, Private), os.Symlink("target", dir+"/link"), os.Symlink("nowhere", dir+"/dangling")))
	must(t, errors.Join(Remove(dir+"/link"), Remove(dir+"/dangling"), Remove(dir+"/absent/too")))
	if got := files(t, dir); got != "target/file" {
		t.Errorf("got %s", got)
	}
}
