package cluster_test

import (
	"testing"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/token"
)

func TestLabelsAndTaintsParse(t *testing.T) {
	for text, valid := range map[string]bool{"zone=a": true, "example.com/zone=": true, "=a": false, "zone=a b": false} {
		if label, err := cluster.ParseLabel(text); (err == nil) != valid || valid && label.String() != text {
			t.Errorf("the label %q: got %v, %v", text, label, err)
		}
	}
	for text, valid := range map[string]bool{"gpu=yes:NoSchedule": true, "gpu=yes": false, "gpu=yes:Never": false, "a b=c:NoExecute": false} {
		if taint, err := cluster.ParseTaint(text); (err == nil) != valid || valid && taint.String() != text {
			t.Errorf("the taint %q: got %v, %v", text, taint, err)
		}
	}
}

func TestJoinTokensAreKeptAWhileAfterTheyExpire(t *testing.T) {
	now := time.Unix(1e9, 0)
	old, recent := cluster.JoinToken{Key: token.Key("a"), Expires: now.AddDate(0, -2, 0)}, cluster.JoinToken{Key: token.Key("b"), Expires: now.AddDate(0, 0, -1)}
	roster := cluster.Roster{JoinTokens: []cluster.JoinToken{old, recent}}.WithJoinToken(cluster.JoinToken{Key: token.Key("c")}, now)
	if _, found := roster.WithoutJoinToken(old.ID()); found {
		t.Error("one that expired long ago is kept")
	}
	if rest, found := roster.WithoutJoinToken(recent.ID()); !found || len(rest.JoinTokens) != 1 || len(roster.JoinTokens) != 2 {
		t.Errorf("found is %t, and %d of %d are left", found, len(rest.JoinTokens), len(roster.JoinTokens))
	}
}

func TestAloneLeavesOneServerAndTheAgents(t *testing.T) {
	c := clustertest.New(t)
	other, survivor := c.Add("s1", cluster.Server), c.Add("s2", cluster.Server)
	c.Add("a1", cluster.Agent)
	r := c.Roster.Edit(survivor.ID(), func(e *cluster.Entry) { e.Leaving = true }).Alone(survivor.ID())
	if len(r.Entries) != 2 || r.Entries[0].Name != "s2" || r.Entries[0].Leaving || !r.Removals().Has(other.Member) {
		t.Errorf("got %+v", r)
	}
}
