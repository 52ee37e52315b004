// Package join admits a node that knows a token. The token never crosses the wire: each side proves
// that it knows it, bound to this one TLS connection, so a proof is worthless anywhere else.
//
//	server: offer     which cluster this is, or that it has none
//	node:   petition  its proof, name and role
//	server: answer    its own proof, and a welcome or a refusal
package join

import (
	"rove/internal/base/version"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/pki"
	"rove/internal/mesh/join/election"
	"rove/internal/mesh/wire"
)

// ALPN tells joins from other connections to a server's port.
const ALPN = "rove-join"

// protocol is sent for the builds that demand it. Others go by capabilities.
const protocol = 1

type offer struct {
	Protocol     int                  `json:"protocol"`
	Capabilities cluster.Capabilities `json:"capabilities,omitempty"`
	// CA and MembershipCert are absent from a new server's offer.
	CA             *pki.Certificate       `json:"authority,omitempty"`
	MembershipCert cluster.MembershipCert `json:"statement"`
}

// petition holds no secret: the server has not proved itself yet.
type petition struct {
	Proof        []byte               `json:"proof"`
	Role         cluster.Role         `json:"role"`
	Name         string               `json:"name"`
	Capabilities cluster.Capabilities `json:"capabilities,omitempty"`
	Build        version.Build        `json:"build,omitzero"`

	Settings cluster.Settings `json:"settings"`
	// AgentTokenProof lets a server state an agent token without showing it.
	AgentTokenProof []byte `json:"agentTokenProof,omitempty"`

	Poll *Poll `json:"poll,omitempty"`
}

// Poll is a new server's part in an election.
type Poll struct {
	Expect int             `json:"expect"`
	Ballot election.Ballot `json:"ballot"`
	// Port is where the sender can be called back.
	Port uint16 `json:"port"`
}

type answer struct {
	// Proof comes with a refusal too, if the petition's was right.
	Proof   []byte           `json:"proof,omitempty"`
	Refusal *cluster.Refusal `json:"refusal,omitempty"`
	Welcome *Welcome         `json:"welcome,omitempty"`
	Poll    *Poll            `json:"poll,omitempty"`
	// TokenUnknown comes from a server that cannot read the current tokens, and did not last have this one.
	TokenUnknown bool `json:"tokenUnknown,omitempty"`

	// proved is the receiver's own finding.
	proved bool
}

// Welcome is what a new member is given. Only a server gets the record and the roster.
type Welcome struct {
	Membership cluster.Membership `json:"membership"`
	Record     *cluster.Record    `json:"record,omitempty"`
	Roster     *cluster.Roster    `json:"roster,omitempty"`
}

// transcript is what the proofs of one connection cover.
type transcript struct {
	binding []byte
	role    cluster.Role
	node    identity.PublicKey
}

// What a proof is for, so that none can be sent back as another.
const (
	fromNode     = "node"
	fromServer   = "server"
	ofAgentToken = "agent token"
)

func newTranscript(conn *wire.Conn, role cluster.Role, node identity.PublicKey) (transcript, error) {
	binding, err := conn.Binding()
	return transcript{binding, role, node}, err
}

func (t transcript) parts(direction string) [][]byte {
	return [][]byte{[]byte("join v1"), t.binding, []byte(direction), []byte(t.role), t.node}
}
