// Package rollout decides how an upgrade goes through a cluster. It only decides: no file, network or clock.
package rollout

import (
	"slices"
	"time"

	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/node/upgrade/program"
)

// Order is what a node is to run.
type Order struct {
	// ID tells one rollout from another, also of the same build.
	ID    string              `json:"id"`
	Build program.Description `json:"build"`
	Files []program.File      `json:"files"`
	// Timeout is how long a node has to be ready on it.
	Timeout time.Duration `json:"timeout"`
}

// File returns the one for an architecture.
func (o Order) File(arch string) (program.File, bool) {
	if i := slices.IndexFunc(o.Files, func(f program.File) bool { return f.Arch == arch }); i >= 0 {
		return o.Files[i], true
	}
	return program.File{}, false
}

// Needs returns the blobs that a node has to hold. A server holds every architecture's, for the others.
func (o Order) Needs(arch string, isServer bool) (needed []cluster.Blob) {
	for _, f := range o.Files {
		if isServer || f.Arch == arch {
			needed = append(needed, f.Packed)
		}
	}
	return needed
}

// Rollout is the cluster's latest upgrade, as the datastore holds it. The zero value stands for none.
type Rollout struct {
	Order
	// Targets are the members at its start, the servers first. A later one is not touched.
	Targets []Target `json:"targets"`
	// Stopped says why no further node gets its turn.
	Stopped string `json:"stopped,omitempty"`
}

// Cancelled is why a rollout has stopped that an administrator gave up.
const Cancelled = "it was cancelled"

// Target is a node, and how far it has come.
type Target struct {
	ID   identity.ID  `json:"id"`
	Name string       `json:"name"`
	Role cluster.Role `json:"role"`
	// Arch and From are empty while nothing is known of the node.
	Arch  string        `json:"arch,omitempty"`
	From  version.Build `json:"from,omitzero"`
	State State         `json:"state"`
	// Detail says why it is in that state.
	Detail string `json:"detail,omitempty"`
}

// State is a target's.
type State string

// The states. The last four are final.
const (
	Waiting State = "waiting"
	// Restarting is a node whose turn it is.
	Restarting State = "restarting"
	Upgraded   State = "upgraded"
	// Current is a node that ran the build already.
	Current State = "current"
	Skipped State = "skipped"
	Failed  State = "failed"
)

func (t Target) isServer() bool { return t.Role == cluster.Server }

// Open reports whether anything more can become of the target.
func (t Target) Open() bool { return t.State == Waiting || t.State == Restarting }

// Pending returns the targets that have to be looked at.
func (r Rollout) Pending() []Target {
	return slices.DeleteFunc(slices.Clone(r.Targets), func(t Target) bool {
		return !t.Open() || r.Stopped != "" && t.State == Waiting
	})
}

// HasTurn reports whether a node may restart for the rollout with this ID.
func (r Rollout) HasTurn(id string, node identity.ID) bool {
	return r.ID == id && r.Stopped == "" && slices.ContainsFunc(r.Targets, func(t Target) bool { return t.ID == node && t.State == Restarting })
}

// Facts are what a node says of itself, with regard to an order.
type Facts struct {
	ID    identity.ID         `json:"id"`
	Role  cluster.Role        `json:"role"`
	Arch  string              `json:"arch"`
	Build program.Description `json:"build"`
	// Program is the binary that it runs.
	Program cluster.Digest `json:"program"`

	// Refusal is why it takes no upgrade, NotReady why it could not run a pod, and Needed why the cluster cannot do without it.
	Refusal  string `json:"refusal,omitempty"`
	NotReady string `json:"notReady,omitempty"`
	Needed   string `json:"needed,omitempty"`
	// NoRoom is why its disks could not take the order.
	NoRoom string `json:"noRoom,omitempty"`

	// Fetched is how many bytes of the order it has, and Lacks whether that is not all. FetchError is the last try's.
	Fetched    int64  `json:"fetched"`
	Lacks      bool   `json:"lacks,omitempty"`
	FetchError string `json:"fetchError,omitempty"`

	// Trial is its latest.
	Trial Outcome `json:"trial,omitzero"`
}

// Outcome is how a node's try of a build has gone.
type Outcome struct {
	// Rollout is the order's ID.
	Rollout string `json:"rollout"`
	Phase   Phase  `json:"phase"`
	Reason  string `json:"reason,omitempty"`
}

// Phase is a trial's.
type Phase string

// The phases.
const (
	Trying Phase = "trying"
	Passed Phase = "passed"
	// Rejected means that the build never ran as the node.
	Rejected   Phase = "rejected"
	RolledBack Phase = "rolled-back"
	// Kept means that the build failed, and that the node's data allows no way back.
	Kept Phase = "kept"
)

// Sight is what was seen of a node a moment ago.
type Sight struct {
	Facts
	// Silence is why there are no facts.
	Silence string
	// Gone is a node that is no longer a member.
	Gone bool
}

// Sights are by node.
type Sights map[identity.ID]Sight

func (s Sight) answers() bool { return s.ID != "" }

func (s Sight) fetching() bool { return s.Lacks && s.FetchError == "" && s.NoRoom == "" }

// NoAnswer is the Silence of a node that no server is linked to.
const NoAnswer = "it does not answer, and follows when it is back"
