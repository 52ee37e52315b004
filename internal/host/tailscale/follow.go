package tailscale

import (
	"context"
	"time"

	"rove/internal/base/observe"
	"rove/internal/host/netmon"
)

// Await returns once the host is on the VPN, and meanwhile reports why it is not.
func (t Tailscale) Await(ctx context.Context, report func(error)) error {
	return observe.Poll(ctx, func(ctx context.Context) error {
		_, err := t.Addresses(ctx)
		report(err)
		return err
	})
}

// Follow tells the host's follower its addresses on the VPN, until ctx ends. While that is down the last ones
// stand, and are waited for.
func (t Tailscale) Follow(ctx context.Context, host *netmon.Follower, report func(error)) {
	observe.Loop{Inputs: []observe.Source{&host.Network}, Every: 30 * time.Second, Report: report, Step: func(ctx context.Context) error {
		addrs, err := t.Addresses(ctx)
		if err == nil {
			host.VPN.Set(addrs)
		}
		return err
	}}.Run(ctx)
}
