package cri

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
)

// retry is how soon an archive that failed is tried again though it has not changed.
var retry = observe.Backoff{Min: time.Minute, Max: time.Minute}

// Folder imports the archives that appear in a folder.
type Folder struct {
	Path    string
	Runtime *Runtime
	scanner fsutil.Scanner
}

// Scan imports what is new or has changed, and returns a message for each archive that failed. One that
// is still being copied fails now, and has changed by the next scan.
func (f *Folder) Scan(ctx context.Context) (failures map[string]string) {
	failed := f.scanner.Scan(f.archives(), retry, func(path string) error { return f.importFile(ctx, path) })
	failures = map[string]string{}
	for path, err := range failed {
		failures[filepath.Base(path)] = fmt.Sprintf("cannot import %s: %v", path, err)
	}
	return failures
}

func (f *Folder) archives() (paths []string) {
	entries, _ := os.ReadDir(f.Path)
	for _, entry := range entries {
		if isArchive(entry.Name()) {
			paths = append(paths, filepath.Join(f.Path, entry.Name()))
		}
	}
	return paths
}

func isArchive(name string) bool {
	return !strings.HasPrefix(name, ".") && slices.ContainsFunc([]string{".tar", ".tar.gz", ".tgz", ".tar.zst"}, func(suffix string) bool {
		return strings.HasSuffix(name, suffix)
	})
}

func (f *Folder) importFile(ctx context.Context, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return f.Runtime.Import(ctx, file)
}
