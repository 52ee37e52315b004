package cri

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestScanTriesOnlyArchives(t *testing.T) {
	folder := Folder{Path: t.TempDir(), Runtime: &Runtime{}}
	const cutGzip = "\x1f\x8b\x08" // which fails before the runtime is asked
	for _, name := range []string{"a.tar", "b.tar.gz", "c.tgz", "d.tar.zst", ".e.tar", "f.tar.part", "g.txt"} {
		must(t, os.WriteFile(filepath.Join(folder.Path, name), []byte(cutGzip), 0o600))
	}
	must(t, os.Mkdir(filepath.Join(folder.Path, "h.tar"), 0o700))
	t.Setenv("PATH", "") // or containerd would run pigz
	if got := fmt.Sprint(slices.Sorted(maps.Keys(folder.Scan(t.Context())))); got != "[a.tar b.tar.gz c.tgz d.tar.zst]" {
		t.Errorf("got %s", got)
	}
}
