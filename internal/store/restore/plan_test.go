package restore

import (
	"bytes"
	"os"
	"slices"
	"testing"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/mesh/addrbook"
	"rove/internal/store/archive"
	"rove/internal/store/datastore"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is a cluster, a snapshot of it from an hour ago, and an empty disk.
type fixture struct {
	*clustertest.Cluster
	t             *testing.T
	s1, s2, agent clustertest.Node
	snapshot      Snapshot
	dir           datadir.Dir
	intent        Intent
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{Cluster: clustertest.New(t), t: t, dir: datadir.Dir(t.TempDir()), intent: Intent{Key: identity.NewKey(), Name: "s2"}}
	f.s1 = f.Add("s1", cluster.Server)
	f.s2 = f.Add("s2", cluster.Server)
	f.agent = f.Add("agent", cluster.Agent)
	f.save()
	return f
}

func (f *fixture) save() {
	f.snapshot.Header = archive.Header{Cluster: f.ID(), Revision: 500, Created: time.Now().Add(-time.Hour)}
	f.snapshot.Manifest = archive.Manifest{Record: f.Record, Roster: f.Roster}
}

// write makes the disk s2's, as it was last written at a time relative to the snapshot.
func (f *fixture) write(record cluster.Record, roster cluster.Roster, since time.Duration) {
	f.t.Helper()
	must(f.t, fsutil.Save(f.dir.Record(), record))
	must(f.t, fsutil.Save(f.dir.Roster(), roster))
	must(f.t, fsutil.Save(f.dir.Membership(), f.s2.Membership))
	must(f.t, datastore.WriteTokens(f.dir, record))
	at := f.snapshot.Header.Created.Add(since)
	for _, path := range []string{f.dir.Record(), f.dir.Roster(), f.dir.ServerToken()} {
		must(f.t, os.Chtimes(path, at, at))
	}
}

// plan plans with a clock that says 1970, so that what is known has to be enough.
func (f *fixture) plan() Plan {
	f.t.Helper()
	s := f.snapshot
	p, err := plan(s.Header, s.Manifest, readPast(f.dir, s.Header, f.Trust()), f.intent, time.Unix(0, 0))
	must(f.t, err)
	return p
}

// card returns a server's node info from an epoch.
func (f *fixture) card(n clustertest.Node, epoch uint64) addrbook.Signed {
	f.t.Helper()
	record := f.Record
	record.Epoch = epoch
	membership, err := record.Membership(n.Member)
	must(f.t, err)
	book, err := addrbook.New(n.Self, membership, addrbook.Stored{})
	must(f.t, err)
	must(f.t, book.Publish(addrbook.NodeInfo{}))
	return book.Own().Signed
}

func TestNewMachineReplacesEveryServer(t *testing.T) {
	f := newFixture(t)
	p := f.plan()
	if e := p.Roster.Entries; len(e) != 2 || e[0].ID() != f.agent.ID() || e[1].ID() != f.intent.Key.ID() || len(p.Roster.Removed) != 2 {
		t.Errorf("got %+v", p.Roster)
	}
	if !slices.Equal(p.Replaced, []string{"s1", "s2"}) || p.Record.Epoch != 2 || p.base != 2e9 {
		t.Errorf("it replaces %v in epoch %d at %d", p.Replaced, p.Record.Epoch, p.base)
	}

	// The later of two restores of one snapshot wins.
	noon := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	first, _ := plan(f.snapshot.Header, f.snapshot.Manifest, past{}, f.intent, noon)
	second, _ := plan(f.snapshot.Header, f.snapshot.Manifest, past{}, f.intent, noon.Add(time.Minute))
	if second.Record.Epoch <= first.Record.Epoch || second.base < first.base+revisionGap {
		t.Errorf("epoch %d at %d, then %d at %d", first.Record.Epoch, first.base, second.Record.Epoch, second.base)
	}
}

func TestServerKeepsItsPlaceUnderANewKey(t *testing.T) {
	for name, roster := range map[string]func(*fixture) cluster.Roster{
		"unaware of a reset on s1": func(f *fixture) cluster.Roster { return f.Roster },
		"aware of it":              func(f *fixture) cluster.Roster { return f.Roster.Alone(f.s1.ID()) },
	} {
		f := newFixture(t)
		f.write(f.Record, roster(f).Remove(f.agent.ID()), time.Minute)
		p := f.plan()
		if e := p.Roster.Entries; len(e) != 1 || e[0].ID() != f.intent.Key.ID() || e[0].Seat != f.s2.Seat || e[0].PodRange() != f.s2.PodRange() {
			t.Errorf("%s: got %+v", name, e)
		}
		// This is what an agent makes of it that has followed s1, and so has barred s2's old key.
		book, err := addrbook.New(f.agent.Self, f.agent.Membership, addrbook.Stored{Removals: f.Roster.Alone(f.s1.ID()).Removals()})
		must(t, err)
		if book.Bars(cluster.Claim{Member: p.Roster.Entries[0].Member, Epoch: p.Record.Epoch}) {
			t.Errorf("%s: the agent does not follow", name)
		}
	}
}

func TestEpochOutranksAllThatIsKnown(t *testing.T) {
	at := func(f *fixture, epoch uint64) cluster.Record {
		record := f.Record
		record.Epoch = epoch
		return record
	}
	for source, learn := range map[string]func(*fixture){
		"the record":    func(f *fixture) { f.write(at(f, 7), f.Roster, 0) },
		"the network":   func(f *fixture) { f.intent.Epoch = 7 },
		"some snapshot": func(f *fixture) { f.intent.Epoch = EpochAt(7*revisionGap + 123) },
		"the book": func(f *fixture) {
			must(t, fsutil.Save(f.dir.Book(), addrbook.Stored{NodeInfos: []addrbook.Signed{f.card(f.s1, 7), newFixture(t).card(f.s1, 99)}}))
		},
		"a folder that was set aside": func(f *fixture) {
			must(t, fsutil.Save(datadir.ServerFolder(f.dir.SetAside(time.Now())).Record(), at(f, 7)))
			must(t, fsutil.Save(datadir.ServerFolder(f.dir.SetAside(time.Unix(0, 0))).Record(), at(newFixture(t), 99)))
		},
	} {
		f := newFixture(t)
		learn(f)
		if p := f.plan(); p.Record.Epoch != 8 || p.base != 8e9 {
			t.Errorf("from %s: got epoch %d at %d", source, p.Record.Epoch, p.base)
		}
	}
}

func TestTheNewerTokenStays(t *testing.T) {
	f := newFixture(t)
	first := f.Record
	history := func(secrets ...string) cluster.Record {
		record := first
		record.FormerSecrets = secrets[:len(secrets)-1]
		record.ServerSecret = secrets[len(secrets)-1]
		return record
	}
	const before, after = -time.Minute, time.Minute
	for _, c := range []struct {
		name           string
		snapshot, disk cluster.Record
		written        time.Duration
		uninstalled    bool
		want           string
	}{
		{name: "rotated since, whatever the clock says", snapshot: history("a"), disk: history("a", "b"), written: before, want: "b"},
		{name: "the disk missed a rotation", snapshot: history("a", "b"), disk: history("a"), written: after, want: "b"},
		{name: "rotated back before the snapshot", snapshot: history("a", "b", "a"), disk: history("a", "b"), written: after, want: "a"},
		{name: "rotated back since", snapshot: history("a", "b"), disk: history("a", "b", "a"), written: before, want: "a"},
		{name: "no history, and a later disk", snapshot: history("a"), disk: history("b"), written: after, want: "b"},
		{name: "no history, and an earlier disk", snapshot: history("b"), disk: history("a"), written: before, want: "b"},
		{name: "only the token's file is left", snapshot: history("a"), disk: history("a", "b"), written: after, uninstalled: true, want: "b"},
	} {
		f.dir = datadir.Dir(t.TempDir())
		f.snapshot.Manifest.Record = c.snapshot
		f.write(c.disk, f.Roster, c.written)
		if c.uninstalled {
			must(t, os.Remove(f.dir.Record()))
		}
		got := f.plan().Record
		if got.ServerSecret != c.want || !slices.Contains(append(got.FormerSecrets, c.want), c.snapshot.ServerSecret) {
			t.Errorf("%s: got %q after %q, want %q", c.name, got.ServerSecret, got.FormerSecrets, c.want)
		}
	}
}

func TestARestoreRevokesSharedAdminsOnlyWhereThatWasDoneBefore(t *testing.T) {
	f := newFixture(t)
	if got := f.plan().Roster.AdminGeneration; got != 0 {
		t.Errorf("a cluster that has revoked none is in generation %d", got)
	}
	revoked := f.Roster.WithoutSharedAdmins(time.Now())
	f.write(f.Record, revoked, time.Minute)
	if got := f.plan().Roster.AdminGeneration; got <= revoked.AdminGeneration {
		t.Errorf("generation %d is not above the disk's %d", got, revoked.AdminGeneration)
	}
}

func TestDeletedJoinTokensStayDeleted(t *testing.T) {
	f := newFixture(t)
	kept, deleted := cluster.JoinToken{Key: token.Key("kept")}, cluster.JoinToken{Key: token.Key("deleted")}
	without := f.Roster.WithJoinToken(kept, time.Now())
	f.Roster = without.WithJoinToken(deleted, time.Now())
	f.save()

	f.write(f.Record, without, time.Minute)
	if p := f.plan(); len(p.Roster.JoinTokens) != 1 || len(p.Deleted) != 1 || p.Deleted[0].ID() != deleted.ID() {
		t.Errorf("with a later disk, it keeps %v and drops %v", p.Roster.JoinTokens, p.Deleted)
	}
	f.write(f.Record, without, -time.Minute)
	if p := f.plan(); len(p.Roster.JoinTokens) != 2 || p.Deleted != nil {
		t.Errorf("with a disk from before the token was made, it keeps %v and drops %v", p.Roster.JoinTokens, p.Deleted)
	}
}

func TestIsolatedCopySharesOnlyTheData(t *testing.T) {
	f := newFixture(t)
	f.Roster = f.Roster.WithJoinToken(cluster.JoinToken{Key: token.Key("key")}, time.Now())
	f.save()
	f.snapshot.Manifest.NodeInfos = []addrbook.Signed{f.card(f.s1, 1)}
	f.intent.Isolated = true
	p := f.plan()
	live, own := f.Record, p.Record
	for what, shared := range map[string]bool{
		"ID":                  own.ID() == live.ID(),
		"client CA":           own.CAs.Client.Certificate.Digest() == live.CAs.Client.Certificate.Digest(),
		"beacon key":          bytes.Equal(own.BeaconKey, live.BeaconKey),
		"service account key": own.ServiceAccountKey == live.ServiceAccountKey,
		"tokens":              own.ServerSecret == live.ServerSecret || own.AgentSecret == live.AgentSecret || p.Roster.JoinTokens != nil,
		"members":             len(p.Roster.Entries) != 1 || p.NodeInfos != nil,
	} {
		if shared {
			t.Errorf("it has the live cluster's %s", what)
		}
	}
	membership, err := own.Membership(p.Roster.Entries[0].Member)
	must(t, err)
	if _, err := membership.MembershipCert.Open(live.Trust().CA); err == nil {
		t.Error("the live cluster takes it for a member")
	}
	if !bytes.Equal(own.SecretsKey, live.SecretsKey) || own.CopyOf != live.ID() {
		t.Error("it cannot read its Secrets, or does not know that it is a copy")
	}
}

func TestFits(t *testing.T) {
	f := newFixture(t)
	must(t, f.snapshot.Fits(f.dir, cluster.Settings{}, true))
	f.write(f.Record, f.Roster, 0)
	must(t, f.snapshot.Fits(f.dir, cluster.Settings{}, false))
	if f.snapshot.Fits(f.dir, cluster.Settings{}, true) == nil {
		t.Error("an isolated restore may replace a member of the live cluster")
	}
	must(t, os.Remove(f.dir.Membership()))
	if newFixture(t).snapshot.Fits(f.dir, cluster.Settings{}, false) == nil {
		t.Error("another cluster's snapshot may replace a server that has lost its membership file")
	}
}
