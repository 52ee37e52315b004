package status

import (
	"log/slog"
	"testing"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/host/nodeip"
	"rove/internal/node/console"
)

func TestAnOutageIsNoMove(t *testing.T) {
	offline := nodeip.State{Choice: nodeip.Choice{Addr: wellknown.NodeLocal, Interface: "lo", Basis: nodeip.NoNetwork, Reason: "this host has no network"}}
	var address observe.Value[nodeip.State]
	m := &Moves{Address: &address, Network: constant(nodeip.Snapshot{}), Conditions: &health.Conditions{}, Log: slog.New(slog.DiscardHandler)}
	const lost = "this host has lost its network, on which it was 10.0.0.1"
	for i, step := range []struct {
		state           nodeip.State
		line, condition string
		moves           uint64
	}{
		{state: offline, line: " ✓ Address 192.0.0.42 on lo: this host has no network\n"},
		{state: at("10.0.0.1"), line: " ✓ Address 10.0.0.1 on eth0: it is the only one\n"},
		{state: offline, condition: lost},
		{state: at("10.0.0.1"), line: " ✓ Address 10.0.0.1 on eth0: it is the only one\n"},
		{state: offline, condition: lost},
		{state: at("10.0.0.2"), line: " ✓ Moved from 10.0.0.1 to 10.0.0.2 on eth0: it is the only one\n", moves: 1},
	} {
		var out screen
		m.Console = console.New(&out)
		address.Set(step.state)
		if err := m.show(t.Context()); err != nil {
			t.Fatal(err)
		}
		condition := ""
		for _, c := range m.Conditions.List() {
			condition += c.Message
		}
		if out.text.Get() != step.line || condition != step.condition || m.count.Load() != step.moves {
			t.Errorf("step %d: it said %q, raised %q, and counts %d moves", i, out.text.Get(), condition, m.count.Load())
		}
	}
}
