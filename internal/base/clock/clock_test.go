package clock

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestOffset(t *testing.T) {
	path := filepath.Join(t.TempDir(), "offset")
	t.Setenv(Variable, path)
	synctest.Test(t, func(t *testing.T) { // where it is the year 2000
		for offset, want := range map[string]string{"": "2000-01-01 2026-12-01", "-48h\n": "1999-12-30 2026-12-01", "876000h": "2099-12-07 2099-12-07"} {
			if err := os.WriteFile(path, []byte(offset), 0o600); err != nil {
				t.Fatal(err)
			}
			if got := Now().UTC().Format(time.DateOnly) + " " + Plausible().UTC().Format(time.DateOnly); got != want {
				t.Errorf("%q: got %s, want %s", offset, got, want)
			}
		}
	})
}
