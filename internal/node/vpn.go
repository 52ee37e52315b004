package node

import (
	"context"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/host/tailscale"
)

// awaitVPN readies a new node's VPN, through which alone it may be able to reach a server, and returns what
// the node states. Unless it is told to, or is logged in, it says that it has no VPN, and a cluster with one
// refuses it.
func (n *node) awaitVPN(ctx context.Context) (cluster.Settings, error) {
	stated := n.config.Cluster
	if !n.config.VPNAuth.IsSet() {
		if !tailscale.LoggedIn(ctx) {
			stated.VPN = cluster.NoVPN
		}
		return stated, nil
	}
	tailscale, report := tailscale.Tailscale{Auth: n.config.VPN}, n.conditions.Reporter(health.VPN, "")
	return stated, observe.Poll(ctx, func(ctx context.Context) error {
		_, err := tailscale.Addresses(ctx)
		report(err)
		return err
	})
}

// followVPN tells the chooser the host's addresses on the VPN. While that is down the last ones stand, and are
// waited for.
func (m *member) followVPN() {
	tailscale := tailscale.Tailscale{Auth: m.config.VPN}
	m.spawn(observe.Loop{
		Inputs: on(&m.host.Network), Every: 30 * time.Second, Report: m.conditions.Reporter(health.VPN, ""),
		Step: func(ctx context.Context) error {
			addrs, err := tailscale.Addresses(ctx)
			if err == nil {
				m.host.VPN.Set(addrs)
			}
			return err
		},
	}.Run)
	m.spawn(func(ctx context.Context) {
		if observe.Until(ctx, func() bool { return m.host.Conflict.Get() != nil }, &m.host.Conflict) == nil {
			m.fail(fault.Usagef("%w", m.host.Conflict.Get()).Remedy("leave node-ip and node-iface out"))
		}
	})
}
