package node

import (
	"context"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/podnet"
	"rove/internal/config"
	"rove/internal/host/firewall"
	"rove/internal/node/daemon"
)

// ownNeeds are what a node needs of its host's firewalls before it knows its cluster.
func ownNeeds(c config.Config) firewall.Needs {
	needs := firewall.Needs{ServerPorts: []uint16{wellknown.DefaultAPIPort}}
	if c.IsServer() {
		needs.APIPort = c.APIPort
	}
	for _, seed := range c.Servers {
		needs.ServerPorts = append(needs.ServerPorts, seed.Port)
	}
	return needs
}

// openToJoin lets a new node look for its cluster, until stop is called.
func openToJoin(p *daemon.Process, firewalls *firewall.Controller) (stop func()) {
	ctx, stop := context.WithCancel(p.Life)
	needs := observe.View(func() firewall.Needs { return ownNeeds(p.Config) })
	p.Go(func(context.Context) { firewalls.Run(ctx, needs) })
	return stop
}

// openToMembers lets members and pods through for as long as the node runs.
func (m *member) openToMembers(firewalls *firewall.Controller) {
	callers := m.mesh.Callers()
	needs := observe.View(func() firewall.Needs {
		needs := ownNeeds(m.Config)
		needs.Members = callers.Get()
		needs.ServerPorts = append(needs.ServerPorts, m.mesh.ServerPorts()...)
		return podnet.WithNeeds(needs, m.spec.Settings, m.mesh.Book.Entries())
	}, callers)
	m.Go(func(ctx context.Context) { firewalls.Run(ctx, needs) })
}
