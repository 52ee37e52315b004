package podnet

import (
	"context"
	"net/netip"
	"time"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/wireguard"
	"rove/internal/mesh/wireguard/plan"
)

// Path is how pods' traffic goes to another node. It is part of "rove status -o json".
type Path struct {
	Backend cluster.Backend `json:"backend"`
	// Kind, Endpoint, Relay and Obstacle are WireGuard's. Relay is the name of a server.
	Kind     plan.Kind      `json:"kind,omitempty"`
	Endpoint netip.AddrPort `json:"endpoint,omitzero"`
	Relay    string         `json:"relay,omitempty"`
	Obstacle plan.Obstacle  `json:"obstacle,omitempty"`
	// RoundTrip is in seconds, and zero if it is not known.
	RoundTrip float64 `json:"roundTrip,omitempty"`
}

// Paths returns the path to each other node that runs pods.
func (t *Trial) Paths(ctx context.Context) map[identity.ID]Path {
	c := t.Network
	if c.Settings.Backend == cluster.NoBackend {
		return nil
	}
	entries := c.Book.Entries()
	tunnels := wireguard.Report(ctx, plan.Host).Paths
	paths := map[identity.ID]Path{}
	for _, peer := range entries[1:] {
		if peer.Node == nil {
			continue
		}
		id := peer.ID()
		path := Path{Backend: Between(c.Settings, entries[0], peer), RoundTrip: t.RoundTrip(id).Seconds()}
		if path.Backend == cluster.WireGuard {
			tunnel, known := tunnels[id]
			if !known {
				tunnel.Kind = plan.None
			}
			relay, _ := c.Book.Peer(tunnel.Relay)
			path = Path{path.Backend, tunnel.Kind, tunnel.Endpoint, relay.Name, tunnel.Obstacle, tunnel.RoundTrip.Seconds()}
		}
		paths[id] = path
	}
	return paths
}

// String is the path in a few words.
func (p Path) String() string {
	if p.Backend != cluster.WireGuard {
		return string(p.Backend)
	}
	return "wireguard, " + map[plan.Kind]string{
		plan.LAN: "on the LAN", plan.Direct: "direct", plan.Relayed: "through " + p.Relay, plan.TCP: "over TCP", plan.None: "no path",
	}[p.Kind]
}

// Delay is the round trip as a person reads it, or nothing.
func (p Path) Delay() string {
	if p.RoundTrip == 0 {
		return ""
	}
	return max(time.Duration(p.RoundTrip*float64(time.Second)).Round(100*time.Microsecond), 100*time.Microsecond).String()
}
