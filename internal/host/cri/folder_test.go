package cri

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"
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

// importer takes only the archive "whole", and counts its tries.
type importer struct{ tries int }

func (i *importer) Import(_ context.Context, archive io.Reader) error {
	i.tries++
	if text, _ := io.ReadAll(archive); string(text) != "whole" {
		return io.ErrUnexpectedEOF
	}
	return nil
}

func TestTruncatedArchiveIsSeldomTriedAgain(t *testing.T) {
	runtime := &importer{}
	folder := Folder{Path: t.TempDir(), Runtime: runtime}
	synctest.Test(t, func(t *testing.T) {
		write := func(text string) { must(t, os.WriteFile(filepath.Join(folder.Path, "a.tar"), []byte(text), 0o600)) }
		scan := func(when string, times, wantTries, wantFailures int) {
			t.Helper()
			runtime.tries = 0
			var failures map[string]string
			for range times {
				failures = folder.Scan(t.Context())
				time.Sleep(time.Minute)
			}
			if runtime.tries != wantTries || len(failures) != wantFailures {
				t.Errorf("%s: %d tries, and the failures %v", when, runtime.tries, failures)
			}
		}
		write("wh")
		scan("on the first day", 24*60, 12, 1)
		scan("on the second day", 24*60, 4, 1)
		for _, part := range []string{"who", "whol", "whole"} {
			write(part)
			scan("while it is copied", 1, 0, 0)
		}
		scan("once it is whole", 60, 1, 0)
	})
}
