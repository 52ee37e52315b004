package podnet

import (
	"context"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wireguard"
	"rove/internal/mesh/wireguard/plan"
)

// Path is how pods' traffic goes to another node.
type Path = report.Path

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
			path = Path{
				Backend: path.Backend, Kind: tunnel.Kind, Endpoint: tunnel.Endpoint, Relay: relay.Name, Obstacle: tunnel.Obstacle, RoundTrip: tunnel.RoundTrip.Seconds(),
			}
		}
		paths[id] = path
	}
	return paths
}
