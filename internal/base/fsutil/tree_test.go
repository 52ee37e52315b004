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
