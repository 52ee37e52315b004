package cluster_test

import (
	"slices"
	"strings"
	"testing"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
)

func TestAccounting(t *testing.T) {
	// The roster is from when "former" was a member. That was removed, and "heir" got its pod range.
	c := clustertest.New(t)
	c.Add("server", cluster.Server)
	former := c.Add("former", cluster.Agent)
	behind := c.Roster
	c.Roster = c.Roster.Remove(former.ID())
	heir, lucky, server := c.Add("heir", cluster.Agent), c.Add("lucky", cluster.Agent), c.Add("other", cluster.Server)
	saw := func(n clustertest.Node, epoch uint64, live bool) cluster.Sighting {
		return cluster.Sighting{Claim: cluster.Claim{Member: n.Member, Epoch: epoch}, Live: live}
	}
	for name, test := range map[string]struct {
		seen    []cluster.Sighting
		listed  string
		removed []identity.ID
	}{
		"an agent that joined since is listed":     {[]cluster.Sighting{saw(lucky, 1, false)}, "server former lucky", nil},
		"a live agent replaces a dead entry":       {[]cluster.Sighting{saw(former, 1, false), saw(heir, 1, true)}, "server heir", []identity.ID{former.ID()}},
		"or one that the book does not have":       {[]cluster.Sighting{saw(heir, 1, true)}, "server heir", []identity.ID{former.ID()}},
		"but not a live one":                       {[]cluster.Sighting{saw(former, 1, true), saw(heir, 1, true)}, "server former", []identity.ID{heir.ID()}},
		"nor one that joined after the restore":    {[]cluster.Sighting{saw(former, 2, false), saw(heir, 1, true)}, "server former", []identity.ID{heir.ID()}},
		"nothing is decided while both are away":   {[]cluster.Sighting{saw(former, 1, false), saw(heir, 1, false)}, "server former", nil},
		"an unknown server is not removed":         {[]cluster.Sighting{saw(server, 1, true)}, "server former", nil},
		"and then nobody else is, as it may be so": {[]cluster.Sighting{saw(server, 1, false), saw(former, 1, true), saw(heir, 1, true)}, "server former", nil},
	} {
		r := behind.Accounting(test.seen)
		var names []string
		for _, e := range r.Entries {
			names = append(names, e.Name)
		}
		if got := strings.Join(names, " "); got != test.listed || !slices.Equal(r.Removed, test.removed) {
			t.Errorf("%s: got %s, with %v removed", name, got, r.Removed)
		}
	}
}

func TestReadmit(t *testing.T) {
	c := clustertest.New(t)
	c.Add("s1", cluster.Server)
	behind := c.Roster
	lost := c.Add("s2", cluster.Server)
	r, err := behind.Readmit(lost.Member)
	if _, listed := r.ByID(lost.ID()); err != nil || !listed || r.LastSeat != 2 {
		t.Errorf("got %+v, %v", r, err)
	}
	if again, err := r.Readmit(lost.Member); err != nil || len(again.Entries) != 2 {
		t.Errorf("the second time: %+v, %v", again, err)
	}
	if _, err := r.Remove(lost.ID()).Readmit(lost.Member); cluster.AsRefusal(err).Reason != cluster.Removed {
		t.Errorf("a removed server: %v", err)
	}
	c.Roster = behind
	c.Add("s3", cluster.Server)
	if _, err := c.Roster.Readmit(lost.Member); cluster.AsRefusal(err).Reason != cluster.NameTaken {
		t.Errorf("its seat was given away: %v", err)
	}
}
