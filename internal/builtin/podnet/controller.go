package podnet

import (
	"context"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
)

// resync is how soon what someone else has undone is back.
const resync = 30 * time.Second

// Controller keeps the host's part of the pod network in step with the address book.
type Controller struct {
	Settings cluster.Settings
	// ProxyMode is how host ports are made: nftables or iptables.
	ProxyMode  string
	Book       *addrbook.Book
	Address    observe.Reader[nodeip.State]
	Network    observe.Reader[nodeip.Snapshot]
	Conditions *health.Conditions

	// Wired is whether the host has the pod network.
	Wired observe.Value[bool]
}

// wanted holds the host's network beside the plan, since the kernel drops routes with an address.
type wanted struct {
	plan Plan
	host nodeip.Snapshot
}

// Run reconciles until ctx ends.
func (c *Controller) Run(ctx context.Context, report func(error)) {
	// Pods keep the MTU that they start with, and that is known only with an address.
	if observe.Until(ctx, func() bool { return c.Address.Get().Addr.IsValid() }, c.Address) != nil {
		return
	}
	observe.Reconciler[wanted]{Want: observe.View(c.want, c.Book, c.Address, c.Network), Apply: c.apply, Resync: resync, Report: report}.Run(ctx)
}

func (c *Controller) want() wanted {
	host := c.Network.Get()
	return wanted{NewPlan(c.Settings, c.Book.Entries(), host, c.Address.Get().MTU), host}
}

func (c *Controller) apply(ctx context.Context, w wanted) error {
	c.Conditions.Replace(health.NoRoute, w.plan.Unreachable)
	err := w.plan.Apply(ctx, c.ProxyMode)
	c.Wired.Set(err == nil)
	return err
}
