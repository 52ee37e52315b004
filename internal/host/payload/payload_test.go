package payload

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOnlyAWholeExecutableIsIntact(t *testing.T) {
	const digestOfABC = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
	for _, row := range []struct {
		content string
		mode    os.FileMode
		want    bool
	}{{"abc", 0o755, true}, {"ab", 0o755, false}, {"abc", 0o644, false}} {
		path := filepath.Join(t.TempDir(), "runc")
		must(t, os.WriteFile(path, []byte(row.content), row.mode))
		file, err := os.Open(path)
		must(t, err)
		if intact(file, digestOfABC) != row.want {
			t.Errorf("%+v", row)
		}
		file.Close()
	}
}

func TestMissingProgramIsNamed(t *testing.T) {
	if err := Unpack(t.TempDir(), "absent"); !strings.Contains(fmt.Sprint(err), "built without absent") {
		t.Errorf("got %v", err)
	}
}
