package install

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rove/internal/base/datadir"
	"rove/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// plant makes files below top, and folders for the names that end in a slash.
func plant(t *testing.T, top, names string) {
	t.Helper()
	for _, name := range strings.Fields(names) {
		must(t, os.MkdirAll(filepath.Dir(top+"/"+name), 0o755))
		if !strings.HasSuffix(name, "/") {
			must(t, os.WriteFile(top+"/"+name, []byte("1"), 0o644))
		}
	}
}

// leaves is the reverse of plant.
func leaves(t *testing.T, top string) string {
	t.Helper()
	var names []string
	must(t, fs.WalkDir(os.DirFS(top), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, path)
		} else if path != "." && datadir.Entries(top+"/"+path) == nil {
			names = append(names, path+"/")
		}
		return err
	}))
	return strings.Join(names, " ")
}

// clearOut does to a data directory what uninstalling does.
func clearOut(t *testing.T, c config.Config, purge bool) contents {
	t.Helper()
	s, err := sortContents(c, purge)
	must(t, err)
	must(t, new(Removal).clearDataDir(c, purge))
	return s
}

const (
	volume = "storage/pvc-00000000-0000-0000-0000-000000000000_default_data/file"
	aside  = "server-until-20260101-000000/record.json"
	// used is what a server has made after a while.
	used = "agent/containerd/blob agent/kubelet.json bin/runc bin/.runc.123.tmp bin/crictl.yaml logs/rove.log logs/etcd-2026-01-02T03-04-05.678.log " +
		"node/key.pem run/rove.sock server/etcd/member/wal/0.wal server/record.json server/tls/a.pem .rv/run/etcd.sock"
	data = "agent/images/a.tar server/manifests/a.yaml server/static/a.tgz server/token " + aside + " snapshots/daily-s1-1.snapshot " + volume
)

func TestUninstallDeletesOnlyWhatRoveMade(t *testing.T) {
	const users = "agent/notes bin/backup.sh logs/app.log new/file node/index.js run/app.pid server/audit.yaml server/db/schema.sql snapshots/old-1.snapshot storage/photo"
	for name, row := range map[string]struct {
		before, after string
		released      bool
		purge         bool
		left          string
	}{
		"purge":                     {after: used + " " + data, purge: true},
		"no data":                   {after: used},
		"data":                      {after: used + " " + data, left: strings.Replace(data, "tar", "tar format", 1)},
		"only what was set aside":   {after: used + " " + aside, left: "format " + aside},
		"prepared for rove":         {before: "agent/images/a.tar server/manifests/a.yaml server/etcd/", after: used, purge: true},
		"a user's files":            {before: users, after: used + " " + data, purge: true, left: users},
		"a user's empty folders":    {before: "bin/ logs/ storage/", after: used + " " + volume, purge: true, left: "bin/ logs/ storage/"},
		"files added later":         {after: used + " agent/my-ca.pem bin/backup.sh logs/app.log server/audit.yaml", purge: true, left: "agent/my-ca.pem bin/backup.sh logs/app.log server/audit.yaml"},
		"half a restore of volumes": {after: used + " storage/.restore/1-pvc/file", purge: true},
		"k3s's database":            {before: "server/db/state.db", after: used, purge: true, left: "server/db/state.db"},
		"the first release":         {released: true, after: used + " " + data + " lock new/run/etcd.sock new/server/etcd/member/db", purge: true},
		"that, with a user's":       {released: true, after: used + " bin/backup.sh new/file storage/photo", purge: true, left: "bin/backup.sh new/file storage/photo"},
	} {
		t.Run(name, func(t *testing.T) {
			top := t.TempDir()
			c := config.Config{DataDir: datadir.Dir(top)}
			plant(t, top, row.before)
			if row.released {
				plant(t, top, "format")
			} else {
				lock, err := c.DataDir.Open()
				must(t, err)
				must(t, lock.Close())
			}
			plant(t, top, row.after)
			clearOut(t, c, row.purge)
			if got := leaves(t, top); got != row.left {
				t.Errorf("got  %s\nwant %s", got, row.left)
			}
		})
	}
}

func TestPurgeAfterAPlainUninstall(t *testing.T) {
	top := t.TempDir()
	c := config.Config{DataDir: datadir.Dir(top)}
	plant(t, top, "server/audit.yaml")
	lock, err := c.DataDir.Open()
	must(t, errors.Join(err, lock.Close()))
	plant(t, top, used+" "+data)
	if kept := strings.Join(clearOut(t, c, false).kept, " "); !strings.Contains(kept, filepath.Dir(aside)) {
		t.Errorf("what was set aside is not named among %s", kept)
	}
	clearOut(t, c, true)
	if got := leaves(t, top); got != "server/audit.yaml" {
		t.Errorf("got %s", got)
	}
}

func TestUninstallLeavesAStrangersDirectory(t *testing.T) {
	const all = "bin/runc logs/etcd.log server/file"
	top := t.TempDir()
	plant(t, top, all)
	clearOut(t, config.Config{DataDir: datadir.Dir(top)}, true)
	if got := leaves(t, top); got != all {
		t.Errorf("got %s", got)
	}
}

func TestPurgeFollowsNoLink(t *testing.T) {
	top := t.TempDir()
	plant(t, top, "data/format "+volume)
	must(t, os.Symlink("../storage", top+"/data/storage"))
	clearOut(t, config.Config{DataDir: datadir.Dir(top + "/data")}, true)
	if got := leaves(t, top); got != "data/storage "+volume {
		t.Errorf("got %s", got)
	}
}

func TestPurgeKeepsTheTokensOfSnapshotsThatItLeaves(t *testing.T) {
	const token = "data/kept-tokens/0123456789ab-01234567"
	top := t.TempDir()
	plant(t, top, "data/format data/server/token usb/daily-s1-1.snapshot "+token)
	clearOut(t, config.Config{DataDir: datadir.Dir(top + "/data"), Snapshots: config.Snapshots{Dir: top + "/usb"}}, true)
	if got := leaves(t, top); got != "data/format "+token+" usb/daily-s1-1.snapshot" {
		t.Errorf("got %s", got)
	}
}

func TestUninstallEmptiesAServerFolderThatIsALink(t *testing.T) {
	top := t.TempDir()
	plant(t, top, "data/format data/node/key.pem disk/record.json disk/notes")
	must(t, os.Symlink("../disk", top+"/data/server"))
	clearOut(t, config.Config{DataDir: datadir.Dir(top + "/data")}, true)
	if got := leaves(t, top); got != "data/server disk/notes" {
		t.Errorf("got %s", got)
	}
}
