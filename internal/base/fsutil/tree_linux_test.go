package fsutil

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestRemoveSparesWhatIsMountedKeptOrLinked(t *testing.T) {
	top := t.TempDir()
	err := errors.Join(os.Mkdir(top+"/root", 0o700), os.Symlink("../elsewhere", top+"/root/link"), os.Symlink("../elsewhere", top+"/root/doomed"))
	for _, path := range []string{"elsewhere/file", "elsewhere/token", "root/a/token", "root/a/key", "root/b/mounted/file", "root/b/file", "root/c/file"} {
		err = errors.Join(err, os.MkdirAll(filepath.Dir(top+"/"+path), 0o700), os.WriteFile(top+"/"+path, nil, 0o600))
	}
	mounted, removeErr := remove(top+"/root", []string{top + "/root/b/mounted"}, []string{top + "/root/a/token", top + "/root/link/token"})
	var left []string
	err = errors.Join(err, removeErr, fs.WalkDir(os.DirFS(top), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			left = append(left, path)
		}
		return err
	}))
	if got := fmt.Sprint(len(mounted), left); err != nil || got != "1 [elsewhere/file elsewhere/token root/a/token root/b/mounted/file root/link]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestRemoveTree(t *testing.T) {
	const all = "data/keep/file data/keep2/file data/other data2/file link via"
	for _, row := range []struct {
		root string
		keep []string
		want string
	}{
		{"data", nil, "data2/file link via"},
		{"absent", nil, all},
		{"absent/too", nil, all},
		{"link", nil, "data/keep/file data/keep2/file data/other data2/file via"},
		{"link/", nil, "data/keep/file data/keep2/file data/other data2/file via"},
		{"data", []string{"data"}, all},
		{"data", []string{"data/keep"}, "data/keep/file data2/file link via"},
		{"data", []string{"data/keep/"}, "data/keep/file data2/file link via"},
		{"data/", []string{"data/keep"}, "data/keep/file data2/file link via"},
		{"data", []string{"data2/file", "data/absent"}, "data2/file link via"},
		{"via/data", []string{"via/data/keep"}, "data/keep/file data2/file link via"},
		{"via/data", []string{"data/keep"}, "data/keep/file data2/file link via"},
		{"data", []string{"link/keep"}, "data/keep/file data2/file link via"},
		{"data/keep", []string{"data"}, "data/keep2/file data/other data2/file link via"},
	} {
		top := t.TempDir()
		for _, path := range []string{"data/keep/file", "data/keep2/file", "data/other", "data2/file"} {
			must(t, errors.Join(os.MkdirAll(filepath.Dir(top+"/"+path), 0o700), os.WriteFile(top+"/"+path, nil, Private)))
		}
		must(t, errors.Join(os.Symlink("data", top+"/link"), os.Symlink(".", top+"/via")))
		var keep []string
		for _, path := range row.keep {
			keep = append(keep, top+"/"+path)
		}
		mounted, err := RemoveTree(top+"/"+row.root, keep...)
		if got := files(t, top); err != nil || mounted != nil || got != row.want {
			t.Errorf("%s but for %s left %s, want %s: %v", row.root, row.keep, got, row.want, err)
		}
	}
}
