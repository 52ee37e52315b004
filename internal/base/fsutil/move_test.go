package fsutil

import (
	"errors"
	"os"
	"testing"
)

func TestEveryKindOfEntryCrossesFileSystems(t *testing.T) {
	from, to := t.TempDir(), t.TempDir()
	must(t, errors.Join(Write(from+"/file", []byte("key"), Private), Write(from+"/tree/inner/file", nil, Private), os.Symlink("nowhere", from+"/link")))
	for _, name := range []string{"/file", "/link", "/tree"} {
		must(t, errors.Join(copyAcross(from+name, to+name), Move(from+name, to+name)))
	}
	text, _ := os.ReadFile(to + "/file")
	target, _ := os.Readlink(to + "/link")
	if got := files(t, to); got != "file link tree/inner/file" || files(t, from) != "" || string(text) != "key" || target != "nowhere" {
		t.Errorf("got %s, with %q and a link to %q", got, text, target)
	}
}
