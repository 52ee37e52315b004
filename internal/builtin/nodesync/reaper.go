package nodesync

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
)

// Reaper removes the agents that have been out of reach for too long.
type Reaper struct {
	After   time.Duration
	Roster  observe.Reader[cluster.Roster]
	Mesh    *mesh.Mesh
	Serving observe.Reader[bool]
	// Dismiss starts the removal of a member.
	Dismiss func(context.Context, identity.ID) error
	Log     *slog.Logger
}

// Run watches until ctx ends.
func (r Reaper) Run(ctx context.Context, report func(error)) {
	absences := Absences{}
	observe.Loop{Inputs: []observe.Source{r.Mesh, r.Serving}, Every: time.Second, Report: report, Step: func(ctx context.Context) (err error) {
		roster := r.Roster.Get()
		if !r.Serving.Get() || cutOff(len(r.Mesh.Links()), len(r.Mesh.Servers()), len(roster.Servers())) {
			clear(absences)
			return nil
		}
		for _, agent := range absences.Overdue(time.Now(), roster, r.Mesh.Seen, r.After) {
			r.Log.Info("removing an agent that has been away for too long", "node", agent.Name)
			err = errors.Join(err, r.Dismiss(ctx, agent.ID()))
		}
		return err
	}}.Run(ctx)
}

// cutOff reports whether this server may be the one that is away: it hears nobody, or few of the other servers.
func cutOff(links, linkedServers, servers int) bool { return links == 0 || linkedServers < servers/2 }
