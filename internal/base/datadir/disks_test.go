package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"

	"rove/internal/base/fsutil"
)

// fakeDisks returns a machine below a folder, whose table of mounts is what mounted holds: points, with :TYPE or not.
func fakeDisks(t *testing.T, mounted *[]string) (top string, d disks) {
	top = resolve(t.TempDir())
	return top, disks{fstab: top + "/fstab", noted: top + "/noted", mounts: func(mountinfo.FilterFunc) (table []*mountinfo.Info, _ error) {
		for _, mount := range *mounted {
			point, kind, _ := strings.Cut(mount, ":")
			table = append(table, &mountinfo.Info{Mountpoint: top + point, FSType: kind})
		}
		return table, nil
	}}
}

func TestDiskThatFstabLists(t *testing.T) {
	var mounted []string
	top, d := fakeDisks(t, &mounted)
	fstab := "#/dev/a TOP/old ext4\n/dev/r / ext4\n/dev/s none swap\nUUID=1\tTOP/mnt/ ext4 nofail\n/dev/b TOP/my\\040disk xfs\n/dev/c TOP/alias xfs\n"
	if err := errors.Join(
		os.WriteFile(d.fstab, []byte(strings.ReplaceAll(fstab, "TOP", top)), 0o600),
		os.Symlink("mnt/rove", top+"/dangling"), os.Symlink(top+"/dangling", top+"/twice"), os.Symlink("real", top+"/alias"), os.Symlink("loop", top+"/loop"),
	); err != nil {
		t.Fatal(err)
	}
	for _, row := range []struct{ path, mounted, missing string }{
		{"/mnt", "", "/mnt"},
		{"/mnt/rove", "", "/mnt"},
		{"/mnt/rove", "/mnt", ""},
		{"/mnt/rove", "/mnt:autofs", "/mnt"},
		{"/mnt/rove", "/mnt:autofs /mnt:ext4", ""},
		{"/mnt/rove", "/mnt/rove", ""},
		{"/mnt/rove", "/mnt/other", "/mnt"},
		{"/mnt2/rove", "", ""},
		{"/old/rove", "", ""},
		{"/my disk/rove", "", "/my disk"},
		{"/dangling", "", "/mnt"},
		{"/twice/server", "", "/mnt"},
		{"/twice/server", "/mnt", ""},
		{"/real/rove", "", "/alias"},
		{"/real/rove", "/real", ""},
		{"/loop/rove", "", ""},
	} {
		mounted = strings.Fields(row.mounted)
		err := d.check([]string{"", top + row.path})
		named := errors.Is(err, ErrNotMounted) && strings.Contains(err.Error(), "at "+top+row.missing+",")
		if row.missing == "" && err != nil || row.missing != "" && !named {
			t.Errorf("%+v: got %v", row, err)
		}
	}
}

func TestDiskThatWasThereBefore(t *testing.T) {
	mounted := []string{"/a disk", "/ram:tmpfs", "/unused"}
	top, d := fakeDisks(t, &mounted)
	if err := d.note([]string{top + "/plain", top + "/ram/rove"}); err != nil || column(d.noted, 0) != nil {
		t.Fatalf("noted %v: %v", column(d.noted, 0), err)
	}
	data := []string{top + "/a disk/rove", top + "/a disk/rove/server"}
	if err := errors.Join(d.note(data), d.note(data), d.check(data)); err != nil || !slices.Equal(column(d.noted, 0), []string{top + "/a disk"}) {
		t.Fatalf("noted %v: %v", column(d.noted, 0), err)
	}
	mounted = nil
	if err := d.check(data); !errors.Is(err, ErrNotMounted) || !strings.Contains(fmt.Sprint(err), "its line in "+d.noted) {
		t.Errorf("with the disk gone: %v", err)
	}
	if err := errors.Join(os.WriteFile(d.noted, []byte(notedHeader), 0o600), d.check(data)); err != nil {
		t.Errorf("with its line deleted: %v", err)
	}
}

func TestFolderMountedOnItselfIsNoDisk(t *testing.T) {
	d := disks{mounts: func(mountinfo.FilterFunc) ([]*mountinfo.Info, error) {
		return []*mountinfo.Info{
			{Mountpoint: "/", Root: "/", Minor: 1}, {Mountpoint: "/a", Root: "/a", Minor: 1}, {Mountpoint: "/b", Root: "/elsewhere", Minor: 1},
			{Mountpoint: "/c", Root: "/c", Minor: 2}, {Mountpoint: "/c/rove", Root: "/c/rove", Minor: 2},
		}, nil
	}}
	for path, want := range map[string]string{"/a/rove": "/", "/b/rove": "/b", "/c/rove": "/c"} {
		if got, err := d.diskOf(path); err != nil || got.Mountpoint != want {
			t.Errorf("%s is on %s: %v", path, got.Mountpoint, err)
		}
	}
}

func FuzzMountTable(f *testing.F) {
	f.Add("/my disk\\040\t#")
	f.Add("/dev/a /mnt\\400\\04 ext4\n#")
	f.Fuzz(func(t *testing.T, text string) {
		for _, path := range pathsIn(text, 1) {
			if !filepath.IsAbs(path) {
				t.Errorf("%q is not absolute", path)
			}
		}
		point := filepath.Clean("/" + text)
		if line := escaper.Replace(point); len(strings.Fields(line+"/")) == 1 && !slices.Equal(pathsIn(line, 0), []string{point}) {
			t.Errorf("%q came back as %q", point, pathsIn(line, 0))
		}
	})
}

func TestLineLeftInFstabDoesNotHoldUpANodeThatIsThere(t *testing.T) {
	top, d := fakeDisks(t, new([]string))
	dir := Dir(top + "/srv/rove")
	if err := errors.Join(
		os.WriteFile(d.fstab, []byte("/dev/b "+top+"/srv ext4 noauto\n"), 0o600),
		fsutil.Write(dir.Node("key.pem"), nil, 0o600), fsutil.Write(dir.Membership(), nil, 0o600),
	); err != nil {
		t.Fatal(err)
	}
	if err := d.check([]string{string(dir), dir.Etcd()}); err != nil {
		t.Error(err)
	}
	if err := d.check([]string{top + "/srv/other"}); !errors.Is(err, ErrNotMounted) {
		t.Errorf("for a directory with no node: %v", err)
	}
}
