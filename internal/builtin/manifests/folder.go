package manifests

import (
	"context"
	"fmt"
	"io/fs"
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

// retry is how soon a file that failed is tried again though it has not changed.
var retry = observe.Backoff{Min: time.Second, Max: 15 * time.Second}

// Folder applies the files in a folder, once at first and again when they change.
type Folder struct {
	Path    string
	Client  kube.Client
	scanner fsutil.Scanner
}

// Scan applies what is new, has changed or has failed, and returns a message for each file that fails.
func (f *Folder) Scan(ctx context.Context) (failures map[string]string) {
	failed := f.scanner.Scan(f.files(), retry, func(path string) error { return f.apply(ctx, path) })
	failures = map[string]string{}
	for path, err := range failed {
		first, _, _ := strings.Cut(err.Error(), "\n")
		failures[strings.TrimPrefix(path, f.Path+"/")] = fmt.Sprintf("cannot apply %s: %s", path, first)
	}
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
