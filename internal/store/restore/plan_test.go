package restore

import (
	"testing"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/store/archive"
)

func TestPlan(t *testing.T) {
	c := clustertest.New(t)
	c.Add("server", cluster.Server)
	kept, removed := c.Add("kept", cluster.Agent), c.Add("removed", cluster.Agent)
	snapshot, h := archive.Manifest{Record: c.Record, Roster: c.Roster}, archive.Header{Revision: 500}
	self := cluster.Applicant{Key: identity.NewKey().PublicKey(), Name: "server", Role: cluster.Server}

	// With a clock that says 1970, what is known has to be enough.
	m, base, err := plan(h, snapshot, past{epoch: 7, removed: []identity.ID{removed.ID()}, serverSecret: "rotated"}, self, time.Unix(0, 0))
	if err != nil || m.Record.Epoch != 8 || base != 8e9 || m.Record.ServerSecret != "rotated" {
		t.Fatalf("got epoch %d at %d, %v", m.Record.Epoch, base, err)
	}
	if e := m.Roster.Entries; len(e) != 2 || e[0].ID() != kept.ID() || e[1].ID() != self.Key.ID() || len(m.Roster.Removed) != 2 {
		t.Errorf("got %+v", m.Roster)
	}

	// On new machines, the later of two restores of one snapshot wins.
	noon := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	first, firstBase, _ := plan(h, snapshot, past{}, self, noon)
	second, secondBase, _ := plan(h, snapshot, past{}, self, noon.Add(time.Minute))
	if second.Record.Epoch <= first.Record.Epoch || secondBase < firstBase+revisionGap {
		t.Errorf("epoch %d at %d, then %d at %d", first.Record.Epoch, firstBase, second.Record.Epoch, secondBase)
	}
}
