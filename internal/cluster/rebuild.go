package cluster

import (
	"slices"

	"rove/internal/cluster/identity"
)

// MaxEpoch bounds what is believed of an epoch that nobody has signed. The revisions of a higher one would overflow.
const MaxEpoch = 1 << 32

// Rotated returns the record with another server token. It remembers the old one, which snapshots still need.
func (r Record) Rotated(serverSecret string) Record {
	if serverSecret != r.ServerSecret {
		r.FormerSecrets = append(slices.Clone(r.FormerSecrets), r.ServerSecret)
		r.ServerSecret = serverSecret
	}
	return r
}

// Isolated returns the record of a new cluster that can read this one's data. They share no CA, token or beacon key, so
// every node of either takes the other's for strangers.
func (r Record) Isolated() (Record, error) {
	isolated, err := NewRecord(r.Settings, "", "")
	isolated.Settings.Frontend = r.Settings.Frontend.ForCopy()
	isolated.SecretsKey = r.SecretsKey
	isolated.CopyOf = r.ID()
	return isolated, err
}

// Rekeyed gives a member's place to another key: its name, seat and pod ranges, and so its Node.
func (r Roster) Rekeyed(id identity.ID, key identity.PublicKey) Roster {
	return r.Edit(id, func(e *Entry) {
		*e = Entry{Member: Member{Key: key, Name: e.Name, Role: e.Role, Seat: e.Seat, PodRanges: e.PodRanges}}
	})
}
