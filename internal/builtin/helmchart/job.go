// Package helmchart installs what k3s's HelmChart objects ask for. Helm runs in a short-lived process of its own
// rather than in a pod, so a chart can bring the pod network.
package helmchart

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// Job is one run of Helm. It holds secrets, and is passed on standard input.
type Job struct {
	Release, Namespace string
	Uninstall          bool
	Source             Source
	// Values are YAML documents, of which later ones win. Set, in the form of helm --set, wins over all.
	Values []string
	Set    []Assignment
	// unwatched are the indexes of the Values whose change is no reason to run the job.
	unwatched []int

	CreateNamespace, TakeOwnership bool
	Timeout                        time.Duration

	// Driver is the kind of object that holds the release: secret, which is the default, or configmap.
	Driver         string
	ServerSide     ServerSide
	ForceConflicts bool
	// KeepCRDs leaves alone the chart's CRDs that exist already. Helm's server-side apply would overwrite them.
	KeepCRDs bool
}

// ServerSide is whether Helm applies objects on the server's side: true, false, or else as it did the last time.
type ServerSide string

// Applies reports whether a job does so. before is whether the release's last one did, and true for a new release.
func (s ServerSide) Applies(before bool) bool { return s == "true" || s != "false" && before }

// Source is where a chart comes from.
type Source struct {
	// Archive, if there is one, is the chart itself.
	Archive              []byte
	Chart, Repo, Version string

	CA, Username, Password, DockerConfig   string
	PlainHTTP, SkipVerify, PassCredentials bool
}

// Assignment is one entry of spec.set. A Literal is text, whatever it looks like.
type Assignment struct {
	Text    string
	Literal bool
}

// matches reports whether a recorded digest is this job's. Earlier versions included the unwatched values in it.
func (j Job) matches(digest string) bool {
	whole := j
	whole.unwatched = nil
	return digest == j.digest() || digest == whole.digest()
}

// digest changes when the job would install something else.
func (j Job) digest() string {
	values := slices.Clone(j.Values)
	for _, i := range j.unwatched {
		values[i] = ""
	}
	parts := []any{j.Namespace, j.Source.Archive, j.Source.Chart, j.Source.Repo, j.Source.Version, values, j.Set}
	// Without these it is what earlier versions have recorded, so an upgrade of rove runs no chart again.
	if j.ServerSide != "" || j.ForceConflicts {
		parts = append(parts, j.ServerSide, j.ForceConflicts)
	}
	text, _ := json.Marshal(parts)
	return fmt.Sprintf("%x", sha256.Sum256(text))
}
