// Package helmchart installs what k3s's HelmChart objects ask for. Helm runs in a short-lived process of its own
// rather than in a pod, so a chart can bring the pod network.
package helmchart

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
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

	CreateNamespace, TakeOwnership bool
	Timeout                        time.Duration
}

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

// digest changes when the job would install something else.
func (j Job) digest() string {
	text, _ := json.Marshal([]any{j.Namespace, j.Source.Archive, j.Source.Chart, j.Source.Repo, j.Source.Version, j.Values, j.Set})
	return fmt.Sprintf("%x", sha256.Sum256(text))
}
