// Package promoteapi is the calls behind rove node promote.
package promoteapi

import "rove/internal/mesh/wire"

// The calls. Each takes a node's name.
const (
	Promote wire.Method[string, Progress] = "promote-node"
	Status  wire.Method[string, Progress] = "promotion"
)

// Progress is what "rove node promote -o json" prints. Fields are only ever added.
type Progress struct {
	Name  string `json:"name"`
	Stage Stage  `json:"stage"`
	// Answers is whether the node is linked to the server that was asked.
	Answers bool `json:"answers"`
	// Servers is how many the cluster has with it, and Tolerates how many of them may fail now.
	Servers   int      `json:"servers"`
	Tolerates int      `json:"tolerates"`
	Warnings  []string `json:"warnings,omitempty"`
}

// Stage is how far a node has come.
type Stage string

// The stages, in order.
const (
	Restarting  Stage = "restarting"
	JoiningEtcd Stage = "joining-etcd"
	StartingAPI Stage = "starting-api"
	Done        Stage = "done"
)
