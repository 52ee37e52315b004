package nodesync

import (
	"fmt"
	"testing"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
)

func TestOverdue(t *testing.T) {
	c := clustertest.New(t)
	c.Add("server", cluster.Server)
	c.Add("gone", cluster.Agent)
	visitor := c.Add("visitor", cluster.Agent).ID()
	absences := Absences{}
	for _, step := range []struct {
		minute int
		visits bool
		want   string
	}{
		{1000, false, "[]"}, // however long they were away before this server looked
		{1009, true, "[]"},
		{1010, false, "[]"},
		{1011, false, "[gone]"},
		{1020, false, "[gone]"},
		{1021, false, "[gone visitor]"},
		{1022, true, "[gone]"},
	} {
		seen := func(id identity.ID) bool { return step.visits && id == visitor }
		var names []string
		for _, e := range absences.Overdue(time.Unix(int64(step.minute)*60, 0), c.Roster, seen, 10*time.Minute) {
			names = append(names, e.Name)
		}
		if got := fmt.Sprint(names); got != step.want {
			t.Errorf("minute %d: got %s, want %s", step.minute, got, step.want)
		}
	}
}
