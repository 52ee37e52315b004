package cluster

import (
	"encoding/hex"
	"slices"
	"time"

	"rove/internal/cluster/token"
)

// expiredKept is how long an expired join token is remembered, so that its holder is told "expired" rather
// than "wrong".
const expiredKept = 30 * 24 * time.Hour

// JoinToken is an extra token that admits agents for a time. Only its key is kept, not its secret.
type JoinToken struct {
	Key         token.Key `json:"key"`
	Description string    `json:"description,omitempty"`
	// Expires is zero for never.
	Expires time.Time `json:"expires,omitzero"`

	unknown unknownFields
}

// ID names the join token without giving it away.
func (t JoinToken) ID() string { return hex.EncodeToString(t.Key.Prove([]byte("ticket id"))[:4]) }

// Expired reports whether the join token no longer admits.
func (t JoinToken) Expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

// WithJoinToken adds a join token, and forgets those that expired long ago.
func (r Roster) WithJoinToken(t JoinToken, now time.Time) Roster {
	r.JoinTokens = slices.DeleteFunc(slices.Clone(r.JoinTokens), func(old JoinToken) bool { return old.Expired(now.Add(-expiredKept)) })
	r.JoinTokens = append(r.JoinTokens, t)
	return r
}

// WithoutJoinToken deletes a join token, and reports whether there was one.
func (r Roster) WithoutJoinToken(id string) (Roster, bool) {
	before := len(r.JoinTokens)
	r.JoinTokens = slices.DeleteFunc(slices.Clone(r.JoinTokens), func(t JoinToken) bool { return t.ID() == id })
	return r, len(r.JoinTokens) < before
}
