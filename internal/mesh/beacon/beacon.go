// Package beacon encodes the small UDP messages by which members that have lost each other meet again.
//
// A beacon is only a hint to dial: the link's handshake decides. So one that is replayed does no harm,
// and none carries a time.
package beacon

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"net/netip"

	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
)

const (
	// MaxSize fits any path without fragments.
	MaxSize = 512
	// MaxServers is how many addresses a reply may pass on.
	MaxServers = 5
)

// Beacon says "this node of this cluster is here".
type Beacon struct {
	From identity.ID `json:"from"`
	// Port is where the sender takes links, if it is a server.
	Port uint16 `json:"port,omitempty"`
	// Reply marks an answer to a beacon, which is not answered in turn.
	Reply bool `json:"reply,omitempty"`
	// Servers are where the sender of a reply has live links.
	Servers []netip.AddrPort `json:"servers,omitempty"`
	// Epoch is the latest that the sender knows of. A member that knows of a later one replies.
	Epoch uint64 `json:"epoch,omitempty"`
}

var purpose = []byte("beacon v1")

// Seal encodes the beacon under the cluster's beacon key.
func (b Beacon) Seal(key token.Key) ([]byte, error) {
	b.Servers = b.Servers[:min(len(b.Servers), MaxServers)]
	body, err := json.Marshal(b)
	return append(key.Prove(purpose, body), body...), err
}

// Open decodes a beacon of the cluster that has this key.
func Open(packet []byte, key token.Key) (b Beacon, err error) {
	if len(packet) < sha256.Size || len(packet) > MaxSize || !key.Proved(packet[:sha256.Size], purpose, packet[sha256.Size:]) {
		return b, errors.New("not a beacon of this cluster")
	}
	err = json.Unmarshal(packet[sha256.Size:], &b)
	b.Servers = b.Servers[:min(len(b.Servers), MaxServers)]
	return b, err
}
