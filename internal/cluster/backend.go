package cluster

import (
	"errors"
)

// Backend is how pods on different nodes reach each other.
type Backend string

// The backends, by flannel's names.
const (
	VXLAN     Backend = "vxlan"
	WireGuard Backend = "wireguard-native"
	HostGW    Backend = "host-gw"
	NoBackend Backend = "none"
)

// BackendChoice is a backend that the cluster has had. The zero value stands for the one that it was created with.
type BackendChoice struct {
	Backend Backend `json:"backend"`
	// Revision counts the changes.
	Revision uint64 `json:"revision"`
}

// Resolve returns the backend that a choice stands for.
func (s Settings) Resolve(c BackendChoice) Backend {
	if c.Revision == 0 {
		return s.Backend
	}
	return c.Backend
}

// CurrentBackend returns the last that was chosen.
func (s Settings) CurrentBackend() Backend { return s.Resolve(s.Changed) }

// Between returns the backend of two nodes that have each taken up a choice. They change once both have.
func (s Settings) Between(own, peer BackendChoice) Backend {
	if peer.Revision < own.Revision {
		return s.Resolve(peer)
	}
	return s.Resolve(own)
}

// WithBackend returns the settings of a running cluster that changes to a backend, or why it cannot.
func (s Settings) WithBackend(next Backend) (Settings, error) {
	complete := s.WithDefaults()
	current := complete.CurrentBackend()
	if next == current {
		return s, nil
	}
	err := errors.New("running pods cannot change between rove's network and another CNI: leave it out")
	if next != NoBackend && current != NoBackend {
		complete.Backend = next
		err = complete.Validate()
	}
	if err != nil {
		return s, Refuse(Conflict, "flannel-backend is %s here, but %s in the cluster: %v", next, current, err)
	}
	s.Changed = BackendChoice{next, s.Changed.Revision + 1}
	return s, nil
}

// KeepingBackend returns a snapshot's settings for a restore, which must not turn encryption off. known is the last
// choice that the server has seen, and stated is its own setting.
func (s Settings) KeepingBackend(known BackendChoice, stated Backend) Settings {
	if known.Revision > s.Changed.Revision {
		s.Changed = known
	}
	if encrypted, err := s.WithBackend(WireGuard); err == nil && stated == WireGuard {
		return encrypted
	}
	return s
}

// Allows returns why a node that has joined may not start with these settings. It may change add-ons and the backend.
func (s Settings) Allows(stated Settings) error {
	if stated.Backend != "" {
		if _, err := s.WithBackend(stated.Backend); err != nil {
			return err
		}
	}
	stated.Addons, stated.Backend = Addons{}, ""
	return s.Agrees(stated)
}
