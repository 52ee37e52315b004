package identity

import (
	"os"
	"path/filepath"
	"testing"
)

func TestLineage(t *testing.T) {
	backup := Lineage{}.Next()
	seen := backup.Next()
	if !seen.Follows(seen.Current()) || !seen.Next().Next().Follows(seen.Current()) {
		t.Error("a disk does not follow its own past")
	}
	for restored, starts := backup, 0; starts < 10; restored, starts = restored.Next(), starts+1 {
		if restored.Follows(seen.Current()) {
			t.Errorf("a restored disk passes after %d starts", starts)
		}
	}
}

func TestKeyIsNeverReplaced(t *testing.T) {
	dir := t.TempDir()
	first, err := Start(dir)
	if err != nil {
		t.Fatal(err)
	}
	if second, err := Start(dir); err != nil || second.Key.ID() != first.Key.ID() || second.Lineage.Count != 2 {
		t.Fatalf("the second start: %+v, %v", second.Lineage, err)
	}
	if err := os.Remove(filepath.Join(dir, keyFile)); err != nil {
		t.Fatal(err)
	}
	if _, err := Start(dir); err == nil {
		t.Error("a missing key was made again")
	}
}
