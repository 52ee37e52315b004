package cluster

import (
	"encoding/hex"
	"slices"
	"time"

	"rove/internal/cluster/token"
)

// expiredKept is how long an expired ticket is remembered, so that its holder is told "expired" rather
// than "wrong".
const expiredKept = 30 * 24 * time.Hour

// Ticket is an extra token that admits agents for a time. Only its key is kept, not its secret.
type Ticket struct {
	Key         token.Key `json:"key"`
	Description string    `json:"description,omitempty"`
	// Expires is zero for never.
	Expires time.Time `json:"expires,omitzero"`
}

// ID names the ticket without giving it away.
func (t Ticket) ID() string { return hex.EncodeToString(t.Key.Prove([]byte("ticket id"))[:4]) }

// Expired reports whether the ticket no longer admits.
func (t Ticket) Expired(now time.Time) bool { return !t.Expires.IsZero() && !now.Before(t.Expires) }

// WithTicket adds a ticket, and forgets those that expired long ago.
func (r Roster) WithTicket(t Ticket, now time.Time) Roster {
	r.Tickets = slices.DeleteFunc(slices.Clone(r.Tickets), func(old Ticket) bool { return old.Expired(now.Add(-expiredKept)) })
	r.Tickets = append(r.Tickets, t)
	return r
}

// WithoutTicket deletes a ticket, and reports whether there was one.
func (r Roster) WithoutTicket(id string) (Roster, bool) {
	before := len(r.Tickets)
	r.Tickets = slices.DeleteFunc(slices.Clone(r.Tickets), func(t Ticket) bool { return t.ID() == id })
	return r, len(r.Tickets) < before
}
