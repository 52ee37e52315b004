package restore

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
)

func (f *fixture) putData(member, text string) {
	f.t.Helper()
	must(f.t, fsutil.Write(etcd.Database(member), []byte(text), fsutil.Private))
}

func dataIn(member string) string {
	text, _ := os.ReadFile(etcd.Database(member))
	return string(text)
}

// begin leaves s2's disk as a restore does at its point of no return.
func (f *fixture) begin(data string) note {
	f.t.Helper()
	f.putData(filepath.Join(rebuilt(f.dir), "member"), data)
	planned := f.plan()
	n := note{Manifest: planned.Manifest, Embedded: true, Key: f.intent.Key, AsOf: planned.asOf}
	must(f.t, n.save(f.dir))
	return n
}

func TestSettleFinishesFromAnyPoint(t *testing.T) {
	setAside := func(f *fixture, n note) {
		_, err := etcd.SetAside(f.dir, n.Until)
		must(t, err)
	}
	for point, reach := range map[string]func(*fixture, note){
		"the start":      func(*fixture, note) {},
		"data set aside": setAside,
		"copied to another file system, but not yet deleted": func(f *fixture, n note) {
			setAside(f, n)
			f.putData(f.dir.EtcdMember(), "new")
		},
		"all but the last step": func(f *fixture, n note) {
			must(t, n.finish(f.dir))
			must(t, fsutil.Save(f.dir.Restoring(), n))
		},
	} {
		t.Run(point, func(t *testing.T) {
			f := newFixture(t)
			f.write(f.Record, f.Roster, 0)
			must(t, identity.Fence(f.dir.Node(), errors.New("shut out")))
			f.putData(f.dir.EtcdMember(), "old")
			mountPoint, _ := os.Stat(f.dir.Etcd())
			n := f.begin("new")
			reach(f, n)
			must(t, Settle(t.Context(), f.dir, nil))

			aside := datadir.ServerFolder(f.dir.SetAside(n.Until))
			former, err := fsutil.Load[cluster.Record](aside.Record())
			if err != nil || former.Epoch != 1 || dataIn(aside.EtcdMember()) != "old" || dataIn(f.dir.EtcdMember()) != "new" {
				t.Errorf("%q of epoch %d is set aside, and %q in use, %v", dataIn(aside.EtcdMember()), former.Epoch, dataIn(f.dir.EtcdMember()), err)
			}
			if now, _ := os.Stat(f.dir.Etcd()); !os.SameFile(mountPoint, now) {
				t.Error("etcd's folder was replaced, which a mount point cannot be")
			}
			self, err := identity.Start(f.dir.Node())
			must(t, err)
			membership, _ := fsutil.Load[cluster.Membership](f.dir.Membership())
			if claim, err := membership.Open(self.Key.ID()); err != nil || claim.Epoch != 2 || claim.ID() != f.intent.Key.ID() {
				t.Errorf("it starts as %+v, %v", claim, err)
			}
			if fsutil.Exists(f.dir.Restoring()) || fsutil.Exists(rebuilt(f.dir)) {
				t.Error("the restore has left its files")
			}
		})
	}
}

func TestEveryRestoreKeepsWhatItReplaces(t *testing.T) {
	f := newFixture(t)
	f.write(f.Record, f.Roster, 0)
	f.putData(f.dir.EtcdMember(), "first")
	for _, data := range []string{"second", "third"} {
		f.begin(data)
		must(t, Settle(t.Context(), f.dir, nil))
	}
	got := ""
	for _, folder := range f.dir.ServerFolders() {
		got += dataIn(folder.EtcdMember()) + " "
	}
	if got != "first second third " {
		t.Errorf("got %q", got)
	}
}

func TestSettleFinishesWhatTheFirstReleaseBegan(t *testing.T) {
	for _, renamed := range []bool{false, true} {
		f := newFixture(t)
		self, err := identity.Start(f.dir.Node())
		must(t, err)
		f.intent.Key = self.Key
		f.write(f.Record, f.Roster, 0)
		f.putData(f.dir.EtcdMember(), "old")
		n := f.begin("new")
		must(t, fsutil.Save(f.dir.Restoring(), map[string]any{"record": n.Record, "roster": n.Roster, "cards": nil, "embedded": true}))
		if renamed {
			must(t, os.Rename(f.dir.Etcd(), f.dir.Etcd()+".before-restore"))
		}
		must(t, Settle(t.Context(), f.dir, nil))

		old := f.dir.ServerFolders()[0].EtcdMember()
		if renamed {
			old = f.dir.Etcd() + ".before-restore/member"
		}
		again, err := identity.Start(f.dir.Node())
		if err != nil || again.Key.ID() != self.Key.ID() || dataIn(old) != "old" || dataIn(f.dir.EtcdMember()) != "new" {
			t.Errorf("renamed %t: %q is kept, and %q in use, %v", renamed, dataIn(old), dataIn(f.dir.EtcdMember()), err)
		}
	}
}

// holding is an external datastore with a record in it.
type holding struct {
	datastore.Store
	record cluster.Record
}

func (h holding) Get(context.Context, string) ([]byte, int64, error) {
	sealed, err := h.record.Seal()
	return sealed, 1, err
}

func TestSettleGoesByAnExternalDatastore(t *testing.T) {
	for _, loaded := range []bool{false, true} {
		f := newFixture(t)
		f.write(f.Record, f.Roster, time.Minute)
		n := note{Manifest: f.plan().Manifest, Key: f.intent.Key}
		must(t, n.save(f.dir))
		store := holding{record: f.Record}
		if loaded {
			store.record = n.Record
		}
		must(t, Settle(t.Context(), f.dir, store))
		if record, _ := fsutil.Load[cluster.Record](f.dir.Record()); record.Epoch != store.record.Epoch || fsutil.Exists(f.dir.Restoring()) {
			t.Errorf("the disk is in epoch %d, and the datastore in %d", record.Epoch, store.record.Epoch)
		}
	}
}

func TestAnOlderSnapshotThatWasRestoredFirstLeavesNoTokensBehind(t *testing.T) {
	f := newFixture(t)
	f.begin("older")
	must(t, Settle(t.Context(), f.dir, nil))
	f.ServerSecret, f.AgentSecret = "rotated by a release that kept no history", "another for agents"
	f.save()
	f.snapshot.Header.Created = time.Now().Add(-time.Minute)
	if got := f.plan().Record; got.ServerSecret != f.ServerSecret || got.AgentSecret != f.AgentSecret {
		t.Errorf("got %q and %q", got.ServerSecret, got.AgentSecret)
	}
}
