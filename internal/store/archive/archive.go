// Package archive is the format of a snapshot, which is the same for every datastore:
//
//	"rove snapshot\n"
//	the Header, as one line of JSON, which anyone can read
//	an age stream under a key from the server token, perhaps of zstd, of frames:
//	    that line again, the Manifest, each Entry, and an empty frame
//	    in format 2, for each volume: the Volume, its files in frames, an empty frame, and the Outcome
//	    in format 2, one more empty frame
//
// A frame is a 32-bit length and that many bytes. age authenticates each 64 KiB and the end, so a cut or
// altered archive does not read.
package archive

import (
	"encoding/hex"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/token"
	"rove/internal/mesh/addrbook"
)

const (
	magic = "rove snapshot\n"
	// A snapshot has the oldest format that can hold it, so that older builds open as many as they can.
	formatPlain   = 1
	formatVolumes = 2
	// Format is the newest version that this build reads.
	Format = formatVolumes

	maxFrame = 64 << 20
	// workFactor is low because the passphrase is a key already: Argon2 has done the stretching.
	workFactor = 10
)

// Header describes an archive.
type Header struct {
	Format  int        `json:"format"`
	Cluster cluster.ID `json:"cluster"`
	// Token is the fingerprint of the server token that opens it.
	Token      string    `json:"token"`
	Created    time.Time `json:"created"`
	Node       string    `json:"node"`
	Revision   int64     `json:"revision"`
	Kubernetes string    `json:"kubernetes"`
	Compressed bool      `json:"compressed"`
}

// HasVolumes reports whether the snapshot was saved with volumes.
func (h Header) HasVolumes() bool { return h.Format >= formatVolumes }

// Manifest is what rove itself knew at the snapshot's revision.
type Manifest struct {
	Record cluster.Record `json:"record"`
	Roster cluster.Roster `json:"roster"`
	// State is zero if the cluster had none yet.
	State cluster.SignedState `json:"state,omitzero"`
	// NodeInfos let a restored server call on the agents where they last were.
	NodeInfos []addrbook.Signed `json:"cards"`
}

// Entry is one key.
type Entry struct {
	Key   string
	Value []byte
	// Expires marks a key that was on a lease, as Events are.
	Expires bool
}

// TTL is how many seconds a restored entry has to live, or zero for ever. An hour is an Event's whole life.
func (e Entry) TTL() int64 {
	if e.Expires {
		return 3600
	}
	return 0
}

// Entries calls yield with each entry in turn, until either fails.
type Entries func(yield func(Entry) error) error

// InBatches groups the entries so that each batch fits in one request to any datastore.
func (entries Entries) InBatches(store func([]Entry) error) error {
	const maxCount, maxBytes = 100, 1 << 20
	var batch []Entry
	size := 0
	err := entries(func(e Entry) error {
		size += len(e.Key) + len(e.Value)
		if len(batch) == maxCount || size > maxBytes && len(batch) > 0 {
			if err := store(batch); err != nil {
				return err
			}
			batch = nil
			size = len(e.Key) + len(e.Value)
		}
		batch = append(batch, e)
		return nil
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return store(batch)
}

func passphrase(secret string) string {
	return hex.EncodeToString(token.Derive(secret).Prove([]byte("snapshot v1")))
}
