package status

import (
	"context"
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

	last  netip.Addr
	count atomic.Uint64
}

// Run shows them until ctx ends.
func (m *Moves) Run(ctx context.Context) {
	observe.Loop{Inputs: []observe.Source{m.Address, m.Network}, Step: m.show}.Run(ctx)
}

func (m *Moves) show(context.Context) error {
	state := m.Address.Get()
	switch {
	case state.Addr == m.last:
	case m.last.IsValid():
		m.count.Add(1)
		m.Log.Info("moved", "from", m.last, "to", state.Addr, "interface", state.Interface, "reason", state.Reason)
		m.Console.Done("Moved from %s to %s on %s: %s", m.last, state.Addr, state.Interface, state.Reason)
	default:
		m.Log.Info("chose an address", "address", state.Addr, "interface", state.Interface, "reason", state.Reason)
		m.Console.Done("Address %s on %s: %s", state.Addr, state.Interface, state.Reason)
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
