package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"rove/internal/mesh/report"
)

func add(t *testing.T, f Folder, text string) {
	t.Helper()
	file, err := os.OpenFile(filepath.Join(string(f), "etcd.log"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if _, err := file.WriteString(text); err != nil {
		t.Fatal(err)
	}
}

// drain reads as the command does, and leaves r at the end.
func drain(t *testing.T, f Folder, r *report.LogRequest) (lines []string) {
	t.Helper()
	for {
		piece, err := f.Read(t.Context(), *r)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, piece.Lines...)
		r.From = piece.Next
		if !piece.More {
			return lines
		}
	}
}

func TestFollowingLosesNoLine(t *testing.T) {
	f := Folder(t.TempDir())
	path := filepath.Join(string(f), "etcd.log")
	r := &report.LogRequest{Component: "etcd", Tail: 2}
	reads := func(want string) {
		t.Helper()
		if got := fmt.Sprint(drain(t, f, r)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	add(t, f, "1\n2\n3\nha")
	reads("[2 3]")
	add(t, f, "lf\n")
	reads("[half]")
	add(t, f, "last\n")
	if err := os.Rename(path, filepath.Join(string(f), "etcd-2027-01-01T00-00-00.000.log")); err != nil {
		t.Fatal(err)
	}
	add(t, f, "first\n")
	reads("[last first]")
	if err := os.WriteFile(path, []byte("x\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	reads("[x]")
	if got := fmt.Sprint(f.Components()); got != "[etcd]" {
		t.Errorf("the components are %s", got)
	}
}

func TestLargeLogsComeInPieces(t *testing.T) {
	f := Folder(t.TempDir())
	add(t, f, strings.Repeat("x", pieceSize+5)+"\n"+strings.Repeat("a line\n", 100_000))
	for tail, want := range map[int]int{0: 0, 70_000: 70_000, -1: 100_002} {
		if got := len(drain(t, f, &report.LogRequest{Component: "etcd", Tail: tail})); got != want {
			t.Errorf("a tail of %d has %d lines, want %d", tail, got, want)
		}
	}
}

func TestAReaderWaitsForALine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := Folder(t.TempDir())
		add(t, f, "old\n")
		time.AfterFunc(time.Second, func() { add(t, f, "new\n") })
		if got := fmt.Sprint(drain(t, f, &report.LogRequest{Component: "etcd", Wait: true})); got != "[new]" {
			t.Errorf("got %s", got)
		}
	})
}

func TestOnlyLogsAreRead(t *testing.T) {
	f := Folder(t.TempDir())
	add(t, f, "1\n")
	for _, name := range []string{"", "kubelet", "./etcd", "../" + filepath.Base(string(f)) + "/etcd"} {
		if _, err := f.Read(t.Context(), report.LogRequest{Component: name}); !strings.Contains(fmt.Sprint(err), "it has these: etcd") {
			t.Errorf("%q: got %v", name, err)
		}
	}
}

func FuzzTail(f *testing.F) {
	f.Add("a\nb\n\nc", 2)
	f.Fuzz(func(t *testing.T, text string, lines int) {
		offset, err := tail(strings.NewReader(text), int64(len(text)), lines)
		want := strings.Count(text, "\n")
		if lines >= 0 {
			want = min(want, lines)
		}
		if got := strings.Count(text[offset:], "\n"); err != nil || got != want || offset > 0 && text[offset-1] != '\n' {
			t.Errorf("got %d lines from %d, want %d: %v", got, offset, want, err)
		}
	})
}
