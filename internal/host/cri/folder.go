package cri

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
)

// retry is how soon an archive that failed is tried again though it has not changed. The cause may pass, as a
// full disk does, but each try writes all that precedes the fault.
var retry = observe.Backoff{Min: time.Minute, Max: 6 * time.Hour}

// Importer takes archives of images.
type Importer interface {
	Import(ctx context.Context, archive io.Reader) error
}

// Folder imports the archives that appear in a folder.
type Folder struct {
	Path    string
	Runtime Importer

	scanner fsutil.Scanner
	// sizes are the archives' at the last scan, and nil before the first.
	sizes map[string]int64
}

// Scan imports what is new or has changed, and returns a message for each archive that failed.
func (f *Folder) Scan(ctx context.Context) (failures map[string]string) {
	failed := f.scanner.Scan(f.steady(f.archives()), retry, func(path string) error { return f.importFile(ctx, path) })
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

// steady leaves out the files whose size has changed since the last scan, which are still being copied.
func (f *Folder) steady(paths []string) (kept []string) {
	sizes := map[string]int64{}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			continue
		}
		sizes[path] = info.Size()
		if f.sizes == nil || f.sizes[path] == info.Size() {
			kept = append(kept, path)
		}
	}
	f.sizes = sizes
	return kept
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
