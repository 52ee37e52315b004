package status

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"sync/atomic"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/node/console"
	"rove/internal/node/preflight"
)

// Moves shows each change of the node's address, and what is wrong with the host's network.
type Moves struct {
	Settings   cluster.Settings
	Address    observe.Reader[nodeip.State]
	Network    observe.Reader[nodeip.Snapshot]
	Conditions *health.Conditions
	Console    *console.Console
	Log        *slog.Logger

	last netip.Addr
	// online is the last address that was on a network.
	online netip.Addr
	count  atomic.Uint64
}

// Run shows them until ctx ends.
func (m *Moves) Run(ctx context.Context) {
	observe.Loop{Inputs: []observe.Source{m.Address, m.Network}, Step: m.show}.Run(ctx)
}

func (m *Moves) show(context.Context) error {
	state := m.Address.Get()
	if state.Addr != m.last {
		m.tell(state.Choice)
	}
	m.last = state.Addr
	if state.Waiting != "" {
		m.Conditions.Raise(health.NoAddress, "", state.Waiting)
	} else {
		m.Conditions.Clear(health.NoAddress, "")
	}
	m.Conditions.Replace(health.RangeOverlap, preflight.Overlaps(m.Settings, m.Network.Get()))
	return nil
}

// tell announces a new address. The node-local one stands in while there is no network, which is no move.
func (m *Moves) tell(now nodeip.Choice) {
	offline := now.Basis == nodeip.NoNetwork
	switch {
	case offline && m.online.IsValid():
		m.Log.Warn("lost the network", "address", m.online)
		m.Conditions.Raise(health.NoNetwork, "", fmt.Sprintf("this host has lost its network, on which it was %s", m.online))
	case m.online.IsValid() && now.Addr != m.online:
		m.count.Add(1)
		m.Log.Info("moved", "from", m.online, "to", now.Addr, "interface", now.Interface, "reason", now.Reason)
		m.Console.Done("Moved from %s to %s on %s: %s", m.online, now.Addr, now.Interface, now.Reason)
	default:
		m.Log.Info("chose an address", "address", now.Addr, "interface", now.Interface, "reason", now.Reason)
		m.Console.Done("Address %s on %s: %s", now.Addr, now.Interface, now.Reason)
	}
	if !offline {
		m.online = now.Addr
		m.Conditions.Clear(health.NoNetwork, "")
	}
}
