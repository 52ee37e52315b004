package redirect

import (
	"context"
	"reflect"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/servicelb"
	"rove/internal/cluster"
	"rove/internal/host/netmon"
	"rove/internal/host/nft"
	"rove/internal/mesh/addrbook"
)

// rescan is how soon a program of the host's gets a port at 127.0.0.1 that a Service has had.
const rescan = 5 * time.Second

// Controller keeps the node's rules in step. They stay when it stops, as kube-proxy's do.
type Controller struct {
	Known    observe.Reader[Known]
	Book     *addrbook.Book
	Addons   observe.Reader[cluster.Addons]
	Families []wellknown.Family

	applied *nft.Table
	// deletions is how often someone else had deleted the table before it was applied.
	deletions int
}

// Plan returns the present one, but for what is on loopback.
func (c *Controller) Plan() observe.Reader[Plan] {
	return observe.View(func() Plan {
		own := c.Book.Own()
		p := Plan{Known: c.Known.Get(), Exposure: c.Book.Frontend().Exposure, Families: c.Families, Own: own.Chosen()}
		p.LANs = own.Front.Subnets
		p.Fixed = own.Addresses
		if len(p.Shared) > 0 {
			p.Needs = servicelb.Needs(own, c.Book.Entries())
		}
		return p
	}, c.Known, c.Book)
}

// Run reconciles until ctx ends.
func (c *Controller) Run(ctx context.Context, report func(error)) {
	plan, deletions := c.Plan(), nft.Deletions(ctx, Table)
	type wanted struct {
		Plan
		deletions int
	}
	want := observe.View(func() wanted {
		p := plan.Get()
		p.OnlyNarrows = !servicelb.Redirects(c.Book.Own(), c.Addons.Get())
		return wanted{p, deletions.Get()}
	}, plan, c.Addons, deletions)
	observe.Reconciler[wanted]{Want: want, Resync: rescan, Report: report, Apply: func(ctx context.Context, w wanted) error {
		return c.apply(ctx, w.Plan, w.deletions)
	}}.Run(ctx)
}

func (c *Controller) apply(ctx context.Context, p Plan, deletions int) error {
	if len(p.Shared)+len(p.NodePorts) > 0 && p.exposesLoopback() {
		p.OnLoopback = netmon.ListeningOnLoopback()
	}
	table := p.Rules()
	if c.applied != nil && c.deletions == deletions && reflect.DeepEqual(table, *c.applied) {
		return nil
	}
	c.applied = nil
	if err := table.Apply(ctx); err != nil {
		return err
	}
	c.applied, c.deletions = &table, deletions
	return nil
}
