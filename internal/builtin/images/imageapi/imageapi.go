// Package imageapi is the calls behind rove image.
package imageapi

import (
	"rove/internal/cluster"
	"rove/internal/mesh/wire"
)

// The calls.
const (
	// Import goes on to upload an archive, whose result is the images in it.
	Import wire.Method[wire.None, wire.None]       = "import-images"
	List   wire.Method[wire.None, []cluster.Image] = "list-images"
	// Delete takes names as a pod would give them, and returns what it has deleted.
	Delete wire.Method[[]string, []cluster.Image] = "delete-images"

	// Holdings is the only one that agents answer too.
	Holdings wire.Method[wire.None, []Holding] = "image-holdings"
)

// Holding is how one node stands with one image.
type Holding struct {
	Name   string         `json:"name"`
	Digest cluster.Digest `json:"digest"`
	State  State          `json:"state"`
	// Fetched is how many bytes have come so far.
	Fetched int64  `json:"fetched,omitempty"`
	Error   string `json:"error,omitempty"`
}

// State is a holding's.
type State string

// The states.
const (
	Fetching State = "fetching"
	Present  State = "present"
	Failed   State = "failed"
	// OtherArchitecture is an image that the node cannot run, and does not fetch.
	OtherArchitecture State = "other-architecture"
	// Deleting is an image that the cluster has deleted, and the node has not yet.
	Deleting State = "deleting"
)
