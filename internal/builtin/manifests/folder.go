package manifests

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/kube"
)

// maxFileSize has room for the largest bundles of CRDs.
const maxFileSize = 64 << 20

// Folder applies the files in a folder, once at first and again when they change.
type Folder struct {
	Path   string
	Client kube.Client
	tried  map[string]*attempt
}

type attempt struct {
	size     int64
	modified time.Time
	err      error
	pause    observe.Backoff
	again    time.Time
}

// Scan applies what is new, has changed or has failed, and returns a message for each file that fails.
func (f *Folder) Scan(ctx context.Context) (failures map[string]string) {
	tried, failures := map[string]*attempt{}, map[string]string{}
	for _, path := range f.files() {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		a := f.tried[path]
		if a == nil || a.size != info.Size() || !a.modified.Equal(info.ModTime()) {
			a = &attempt{size: info.Size(), modified: info.ModTime(), err: fs.ErrNotExist, pause: observe.Backoff{Min: time.Second, Max: 15 * time.Second}}
		}
		if a.err != nil && time.Now().After(a.again) {
			a.err = f.apply(ctx, path)
			a.again = time.Now().Add(a.pause.Next())
		}
		if tried[path] = a; a.err != nil {
			first, _, _ := strings.Cut(a.err.Error(), "\n")
			failures[strings.TrimPrefix(path, f.Path+"/")] = fmt.Sprintf("cannot apply %s: %s", path, first)
		}
	}
	f.tried = tried
	return failures
}

func (f *Folder) files() (paths []string) {
	// The slash follows a folder that is a link.
	_ = filepath.WalkDir(f.Path+"/", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fs.SkipDir
		case strings.HasPrefix(entry.Name(), ".") && entry.IsDir():
			return fs.SkipDir
		case strings.HasPrefix(entry.Name(), "."), entry.IsDir(), fsutil.Exists(path + ".skip"):
		case slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))):
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

func (f *Folder) apply(ctx context.Context, path string) error {
	text, err := fsutil.ReadText(path, maxFileSize)
	if err != nil {
		return err
	}
	objects, err := Parse(text)
	if err != nil {
		return err
	}
	return objects.Apply(ctx, f.Client)
}
