package datadir

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"rove/internal/base/fault"
)

// shortDir leaves room for the sockets, which a folder named for the test may not.
func shortDir(t *testing.T) Dir {
	t.Helper()
	path, err := os.MkdirTemp("", "rove")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(path) })
	return Dir(path)
}

func TestOneRoveAtATime(t *testing.T) {
	d := shortDir(t) + "/data"
	if err := d.Check(); err != nil || d.Busy() || d.IsRoves() {
		t.Fatalf("before it exists: %v", err)
	}
	lock, err := d.Open()
	if err != nil {
		t.Fatal(err)
	}
	_, second := d.Open()
	for _, err := range []error{second, d.Check()} {
		if !strings.Contains(fmt.Sprint(err), "another rove is running") || !d.Busy() {
			t.Errorf("while it is open: %v", err)
		}
	}
	if err := errors.Join(lock.Close(), d.Check()); err != nil || d.Busy() || !d.IsRoves() {
		t.Errorf("once it is closed: %v", err)
	}
}

func TestOpenMakesARestoredFolderPrivate(t *testing.T) {
	d := shortDir(t)
	if err := os.Mkdir(d.Server(), 0o755); err != nil {
		t.Fatal(err)
	}
	lock, err := d.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer lock.Close()
	if info, err := os.Stat(d.Server()); err != nil || info.Mode().Perm() != 0o700 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestUnknownFormatIsLeftAsItIs(t *testing.T) {
	for text, want := range map[string]string{"99\n": "has format 99", "": "is damaged"} {
		d := shortDir(t)
		if err := os.WriteFile(d.FormatFile(), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := d.Open()
		after, _ := os.ReadFile(d.FormatFile())
		if !strings.Contains(fmt.Sprint(err), want) || string(after) != text || d.Busy() {
			t.Errorf("%q became %q: %v", text, after, err)
		}
	}
}

func TestUnusablePaths(t *testing.T) {
	for d, want := range map[Dir]string{"/a,b": "would misread", "/a:b": "would misread", Dir("/" + strings.Repeat("a", 200)): "characters shorter"} {
		if err := d.Check(); fault.ExitStatus(err) != 2 || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", d, err)
		}
	}
}

// The first release's data directories have to open.
func TestDurableFilesStayWhereTheyWere(t *testing.T) {
	const d Dir = "/d"
	got := strings.Join([]string{
		d.Membership(), d.Book(), d.Address(), d.LastBuild(), d.Record(), d.PendingRecord(), d.Roster(), d.Ballot(), d.ServerToken(), d.AgentToken(),
		d.Etcd(), d.EtcdSeat(), d.ResetMarker(), d.Restoring(), d.SQLite(), d.Snapshots(), d.Volumes(), d.Manifests(), d.Images(), d.ControlSocket(),
	}, " ")
	const want = "node/membership.json node/book.json node/address.json node/build.json server/record.json server/record.pending.json " +
		"server/roster.json server/ballot.json server/token server/agent-token server/etcd server/etcd-seat.json server/reset-unfinished " +
		"server/restoring.json server/db/state.db snapshots storage server/manifests agent/images run/rove.sock"
	if strings.ReplaceAll(got, "/d/", "") != want {
		t.Errorf("got %s", got)
	}
}

func TestScratchIsNobodyElses(t *testing.T) {
	d := shortDir(t)
	if d.Scratch() == d+"/new" {
		t.Error("a start would delete a user's folder of that name")
	}
	if err := os.Mkdir(string(d.Scratch()), 0o700); err != nil {
		t.Fatal(err)
	}
	if _, err := d.Open(); !strings.Contains(fmt.Sprint(err), "did not make") || d.IsRoves() {
		t.Errorf("got %v", err)
	}
}

func TestLongestPathOfTheFirstRelease(t *testing.T) {
	if err := Dir("/" + strings.Repeat("a", 88)).Check(); err != nil {
		t.Error(err)
	}
}
