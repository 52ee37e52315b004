package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"rove/internal/base/version"
)

// agentsAtOnce may restart together, once one of their architecture has shown that the build works.
const agentsAtOnce = 8

// Next returns the rollout after what has been seen. The sights have to be newer than the rollout.
func (r Rollout) Next(seen Sights) Rollout {
	r.Targets = slices.Clone(r.Targets)
	for i, t := range r.Targets {
		if !t.Open() {
			continue
		}
		r.Targets[i] = r.settle(t, seen[t.ID])
		if t := r.Targets[i]; t.State == Failed {
			r.Stopped = cmp.Or(r.Stopped, t.Name+" "+t.Detail)
		}
	}
	for i, t := range r.Targets {
		if why, _ := r.obstacle(t, seen[t.ID]); t.State == Waiting && why == "" && r.queue(t, seen) == "" {
			r.Targets[i].State = Restarting
		}
	}
	return r
}

// settle takes up what has become of a node. One that is silent in its turn keeps that: the build may have killed it.
func (r Rollout) settle(t Target, s Sight) Target {
	if s.Gone {
		t.From = version.Build{} // so that no node waits for it
		return t.in(Skipped, "it was removed from the cluster")
	}
	if !s.answers() {
		return t
	}
	t.Role = s.Role
	t.Arch = s.Arch
	file, hasFile := r.File(s.Arch)
	// A node is believed about a trial only in its turn, or any agent could stop the servers' upgrade.
	switch tried := s.Trial.Rollout == r.ID && t.State == Restarting; {
	case tried && s.Trial.Phase == Trying:
		return t.in(Restarting, "")
	case tried && s.Trial.Phase == Passed:
		return t.in(Upgraded, "")
	case tried:
		return t.in(Failed, s.Trial.describe())
	case s.Trial.Phase == Trying:
		return t // for an earlier rollout
	case hasFile && s.Program == file.Program.Digest:
		return t.in(Current, "")
	case s.Refusal != "":
		return t.in(Skipped, s.Refusal)
	case !hasFile:
		return t.in(Skipped, "no file was given for "+s.Arch)
	case t.From.Rove != "" && s.Build.Build != t.From:
		t.From = s.Build.Build
		return t.in(Skipped, fmt.Sprintf("it has since been given rove %s by other means", s.Build.Rove))
	case r.Stopped != "":
		return t.in(Waiting, "")
	}
	if err := r.suits(t, s.Build); err != nil {
		return t.in(Skipped, err.Error())
	}
	return t
}

func (t Target) in(state State, detail string) Target {
	t.State = state
	t.Detail = detail
	return t
}

func (o Outcome) describe() string {
	switch o.Phase {
	case Rejected:
		return "could not use the new build, and is unchanged: " + o.Reason
	case RolledBack:
		return "went back to its old build: " + o.Reason
	default:
		return "stays on the new build: " + o.Reason
	}
}

// obstacle returns why a node could not take its turn, and whether that is passing by itself.
func (r Rollout) obstacle(t Target, s Sight) (why string, passing bool) {
	switch {
	case !s.answers():
		return cmp.Or(s.Silence, NoAnswer), false
	case s.Trial.Phase == Trying:
		return "it is trying a new build", true
	case s.NoRoom != "":
		return s.NoRoom, false
	case s.fetching():
		return fmt.Sprintf("it is fetching the binary: %d%%", 100*s.Fetched/r.size(t)), true
	case s.Lacks:
		return "it cannot fetch the binary: " + s.FetchError, false
	case s.NotReady != "":
		return "it is not ready: " + s.NotReady, false
	}
	return s.Needed, false
}

func (r Rollout) size(t Target) (size int64) {
	for _, b := range r.Needs(t.Arch, t.isServer()) {
		size += b.Size
	}
	return max(size, 1)
}

// queue returns whom a node is waiting for.
func (r Rollout) queue(t Target, seen Sights) string {
	if r.Stopped != "" {
		return "the upgrade has stopped"
	}
	var restarting []Target
	proven := false
	for _, other := range r.Targets {
		switch {
		case other.ID == t.ID:
		case other.State == Restarting && (other.isServer() || !t.isServer()):
			restarting = append(restarting, other)
		case other.State == Upgraded && !other.isServer():
			proven = proven || other.Arch == t.Arch
		case other.State == Waiting && other.isServer() && !t.isServer() && r.precedes(other, seen[other.ID]):
			return "servers go first"
		case other.State == Skipped && other.isServer() && !t.isServer() && other.From.Serves(r.Build.Build, false) != nil:
			return "the server " + other.Name + " would refuse it; upgrade or remove that, and run the command again"
		case other.State == Waiting && other.isServer() && seen[other.ID].fetching():
			// The one that restarts may have the only copy.
			return "the servers are fetching the binary"
		}
	}
	if len(restarting) == 0 {
		return ""
	}
	// Servers come first in the list.
	if restarting[0].isServer() || !proven || len(restarting) >= agentsAtOnce {
		return "it is " + restarting[0].Name + "'s turn"
	}
	return ""
}

// precedes reports whether agents wait for a server. They go on without one that is off, if it could still serve them and
// another server has gone before.
func (r Rollout) precedes(server Target, s Sight) bool {
	led := slices.ContainsFunc(r.Targets, func(t Target) bool { return t.isServer() && (t.State == Upgraded || t.State == Current) })
	return s.answers() || !led || server.From.Serves(r.Build.Build, false) != nil
}

// Step is what a node is told to do.
type Step string

// The steps.
const (
	Fetch  Step = "fetch"
	Switch Step = "switch"
)

// Step returns what to tell a node, once the rollout is in the datastore. Telling it twice does no harm.
func (r Rollout) Step(t Target, s Sight) (step Step, due bool) {
	if r.Stopped != "" || !t.Open() || !s.answers() {
		return "", false
	}
	if s.Lacks {
		return Fetch, s.NoRoom == ""
	}
	why, _ := r.obstacle(t, s)
	return Switch, t.State == Restarting && why == ""
}
