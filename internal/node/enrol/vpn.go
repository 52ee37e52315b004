package enrol

import (
	"context"

	"rove/internal/base/health"
	"rove/internal/cluster"
	"rove/internal/host/tailscale"
)

// awaitVPN readies a new node's VPN, through which alone it may be able to reach a server, and returns what the
// node states of the cluster-wide settings. Unless it is told to, or is logged in, it says that it has no VPN, and
// a cluster with one refuses it.
func (e Enrolment) awaitVPN(ctx context.Context) (cluster.Settings, error) {
	stated := e.Config.Cluster
	if e.Config.VPNAuth.IsSet() {
		return stated, tailscale.Tailscale{Auth: e.Config.VPN}.Await(ctx, e.Conditions.Reporter(health.VPN, ""))
	}
	if !tailscale.LoggedIn(ctx) {
		stated.VPN = cluster.NoVPN
	}
	return stated, nil
}
