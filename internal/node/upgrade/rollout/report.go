package rollout

import (
	"slices"
	"time"

	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/mesh/wire"
	"rove/internal/node/upgrade/program"
)

// The calls that an administrator makes on a server.
const (
	// Upload returns true if the server has the blob already. Otherwise the connection goes on to carry it.
	Upload wire.Method[cluster.Blob, bool] = "upgrade-upload"
	Start  wire.Method[Request, Report]    = "upgrade-start"
	Status wire.Method[wire.None, Report]  = "upgrade-status"
	Cancel wire.Method[wire.None, Report]  = "upgrade-cancel"
)

// Request asks for an upgrade to files that were uploaded.
type Request struct {
	Files   []program.File `json:"files"`
	Timeout time.Duration  `json:"timeout"`
	DryRun  bool           `json:"dryRun,omitempty"`
}

// Report is what "rove upgrade -o json" prints. Fields are only ever added.
type Report struct {
	// ID is empty if the cluster has had no upgrade.
	ID      string        `json:"id,omitempty"`
	Version version.Build `json:"version,omitzero"`
	Stage   Stage         `json:"stage"`
	// Reason is why it has stopped.
	Reason string `json:"reason,omitempty"`
	// Snapshot is where the one is that was saved first. Only the command that started the upgrade is told.
	Snapshot []string     `json:"snapshot,omitempty"`
	Nodes    []NodeReport `json:"nodes"`
	// Unanswered names the nodes that still have to be upgraded, and did not answer.
	Unanswered []string `json:"unanswered"`
}

// Stage is a whole upgrade's.
type Stage string

// The stages.
const (
	None    Stage = "none"
	Planned Stage = "planned"
	Running Stage = "running"
	// Blocked means that no node can go on now. It goes on by itself when one can.
	Blocked Stage = "waiting"
	Stopped Stage = "stopped"
	Done    Stage = "done"
)

// NodeReport is one node's part.
type NodeReport struct {
	Name   string       `json:"name"`
	Role   cluster.Role `json:"role"`
	From   string       `json:"from,omitempty"`
	State  State        `json:"state"`
	Detail string       `json:"detail,omitempty"`
	// Queued is a node that waits for nothing but its turn.
	Queued bool `json:"queued,omitempty"`
}

// Report describes the rollout.
func (r Rollout) Report(seen Sights) Report {
	report := Report{ID: r.ID, Version: r.Build.Build, Reason: r.Stopped, Nodes: []NodeReport{}, Unanswered: []string{}}
	moving := false
	for _, t := range r.Targets {
		s := seen[t.ID]
		why, passing := r.obstacle(t, s)
		queued := t.State == Waiting
		switch {
		case t.State == Restarting:
			moving = moving || passing || why == ""
			if !passing && s.answers() {
				t.Detail = why
			}
		case t.State == Waiting && r.Stopped == "":
			behind := r.queue(t, seen)
			// While another server restarts, this one is needed as a matter of course.
			queued = why == "" || why == s.Needed && behind != ""
			t.Detail = why
			if queued {
				t.Detail = behind
			}
			moving = moving || passing || t.Detail == ""
		}
		if t.Open() && !s.answers() && (r.Stopped == "" || t.State == Restarting) {
			report.Unanswered = append(report.Unanswered, t.Name)
		}
		report.Nodes = append(report.Nodes, NodeReport{t.Name, t.Role, t.From.Rove, t.State, t.Detail, queued})
	}
	report.Stage = r.stage(moving)
	return report
}

func (r Rollout) stage(moving bool) Stage {
	switch {
	case r.ID == "":
		return None
	case r.Stopped != "":
		return Stopped
	case !slices.ContainsFunc(r.Targets, Target.Open):
		return Done
	case moving:
		return Running
	}
	return Blocked
}
