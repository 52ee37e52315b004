package nodesync

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/meshtest"
)

func TestReaperRemovesAnAgentOnlyForTimeThatItWatched(t *testing.T) {
	const limit = 20 * time.Second
	for _, row := range []struct {
		name string
		// linked is whether an agent is linked, and lostServers how many servers are not.
		linked      bool
		lostServers int
		// outage is a moment without the API, when half of the limit has passed.
		outage bool
		// removedAfter is zero for never.
		removedAfter time.Duration
	}{
		{name: "all is well", linked: true, removedAfter: limit},
		{name: "an outage", linked: true, outage: true, removedAfter: limit + limit/2},
		{name: "it hears nobody"},
		{name: "it hears no other server of three", linked: true, lostServers: 2},
	} {
		t.Run(row.name, func(t *testing.T) {
			c := clustertest.New(t)
			running := []clustertest.Node{c.Add("s1", cluster.Server)}
			if row.linked {
				running = append(running, c.Add("here", cluster.Agent))
			}
			away := c.Add("away", cluster.Agent).ID()
			for i := range row.lostServers {
				c.Add(fmt.Sprint("lost", i), cluster.Server)
			}
			meshtest.Linked(t, running, func(t *testing.T, meshes []*mesh.Mesh) {
				var roster observe.Value[cluster.Roster]
				var serving observe.Value[bool]
				var removedAfter observe.Value[time.Duration]
				roster.Set(c.Roster)
				serving.Set(true)
				began := time.Now()
				dismiss := func(_ context.Context, id identity.ID) error {
					if id != away {
						t.Errorf("%s was removed", id)
					}
					removedAfter.Set(time.Since(began))
					roster.Set(roster.Get().Remove(id))
					return nil
				}
				go Reaper{After: limit, Roster: &roster, Mesh: meshes[0], Serving: &serving, Dismiss: dismiss, Log: slog.New(slog.DiscardHandler)}.Run(t.Context(), nil)
				time.Sleep(limit / 2)
				serving.Set(!row.outage)
				time.Sleep(time.Millisecond)
				serving.Set(true)
				time.Sleep(2 * limit)
				if got := removedAfter.Get(); got < row.removedAfter || got > row.removedAfter+2*time.Second {
					t.Errorf("removed after %s, want %s", got, row.removedAfter)
				}
			})
		})
	}
}
