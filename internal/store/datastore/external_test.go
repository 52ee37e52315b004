package datastore

import (
	"errors"
	"os"
	"testing"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/addrbook"
)

func TestServersMeetInTheDatastore(t *testing.T) {
	s := newLoneServer(t)
	ctx, own := t.Context(), s.node.ID()
	var suggested []string
	x := &External{Docs: s.docs, Book: s.Book, Suggest: func(e addrbook.Entry) { suggested = append(suggested, e.Name) }}
	if err := x.Dismiss(ctx, own); !errors.Is(err, ErrNeeded) {
		t.Errorf("dismissing the last server: %v", err)
	}
	other, _ := s.Book.Peer(s.released("s2", cluster.Server).ID())
	_, err := s.docs.NodeInfos.Update(ctx, func(NodeInfos) (NodeInfos, error) { return NodeInfos{other.ID(): other.Signed}, nil })
	s.check(err)
	s.edit(func(r cluster.Roster) cluster.Roster {
		return r.Edit(own, func(e *cluster.Entry) { e.Challenged = true })
	})

	s.check(x.Meet(ctx))
	if entry, _ := s.Roster.Get().ByID(own); entry.Challenged || len(suggested) != 1 || suggested[0] != "s2" || len(s.docs.NodeInfos.Get()) != 2 {
		t.Errorf("challenged is %t, %v are suggested, and %d have left word", entry.Challenged, suggested, len(s.docs.NodeInfos.Get()))
	}

	s.check(x.Dismiss(ctx, other.ID()))
	s.Learn()
	s.check(s.Book.Publish(addrbook.NodeInfo{HostName: "renamed"}))
	s.check(x.Meet(ctx))
	if _, kept := s.docs.NodeInfos.Get()[other.ID()]; kept {
		t.Error("a removed server's node info stays")
	}
}

func TestLoadMendsOneFileFromTheOther(t *testing.T) {
	c := clustertest.New(t)
	self := c.Add("s1", cluster.Server).ID()
	for name, row := range map[string]struct {
		damage func(datadir.Dir) error
		loads  bool
	}{
		"no roster":     {func(d datadir.Dir) error { return os.Remove(d.Roster()) }, true},
		"no membership": {func(d datadir.Dir) error { return os.Remove(d.Membership()) }, true},
		"neither":       {func(d datadir.Dir) error { return errors.Join(os.Remove(d.Roster()), os.Remove(d.Membership())) }, false},
		"a bare record": {func(d datadir.Dir) error { return fsutil.Save(d.Record(), map[identity.ID]int{}) }, false},
		"its removal":   {func(d datadir.Dir) error { return fsutil.Save(d.Roster(), c.Roster.Remove(self)) }, false},
	} {
		dir := datadir.Dir(t.TempDir())
		if err := errors.Join(Commit(dir, c.Record, c.Roster, self), row.damage(dir)); err != nil {
			t.Fatal(err)
		}
		disk, err := Load(dir, self)
		_, invalid := disk.Membership.Open(self)
		if _, listed := disk.Roster.ByID(self); (err == nil) != row.loads || row.loads && (invalid != nil || !listed) {
			t.Errorf("with %s: %v, %v, listed is %t", name, err, invalid, listed)
		}
	}
}
