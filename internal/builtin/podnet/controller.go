package podnet

import (
	"context"
	"errors"
	"sync"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/host/nft"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
)

// resync is how soon what someone else has undone is back, if nothing announced that.
const resync = 30 * time.Second

// Controller keeps the host's part of the pod network in step with the address book.
type Controller struct {
	Settings cluster.Settings
	// ProxyMode is kube-proxy's, which decides how host ports are made.
	ProxyMode  string
	Book       *addrbook.Book
	Address    observe.Reader[nodeip.State]
	Network    observe.Reader[nodeip.Snapshot]
	Conditions *health.Conditions

	// Wired is whether the host has the pod network.
	Wired observe.Value[bool]

	// tried is whether it has been made once, or has failed.
	tried observe.Value[bool]
	// resyncs counts those, and deletions those of the nftables table. Either starts a new round.
	resyncs   observe.Value[int]
	deletions observe.Reader[int]
	narrows   observe.Value[Narrows]
	// filtered are the rules that nft last ran for, or zero if that failed.
	filtered rules
}

// wanted holds the host's network beside the plan, since the kernel drops routes with an address.
type wanted struct {
	plan  Plan
	host  nodeip.Snapshot
	round int
}

// rules is what a set of rules depends on, in one round.
type rules struct {
	basis string
	round int
}

// become calls apply, unless the rules are as wanted already.
func (r *rules) become(want rules, apply func() error) error {
	if *r == want {
		return nil
	}
	*r = rules{}
	if err := apply(); err != nil {
		return err
	}
	*r = want
	return nil
}

// Run reconciles until ctx ends.
func (c *Controller) Run(ctx context.Context, report func(error)) {
	c.deletions = nft.Deletions(ctx, Table)
	c.run(ctx, linux{}, report)
	report(c.standBy())
}

func (c *Controller) run(ctx context.Context, host machine, report func(error)) {
	// Pods keep the MTU that they start with, and that is known only with an address.
	if observe.Until(ctx, func() bool { return c.Address.Get().Addr.IsValid() }, c.Address) != nil {
		return
	}
	// The reconciler's own resync would be put off by each change, also by those that leave the rules alone.
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() {
		for observe.Sleep(ctx, resync) {
			c.resyncs.Set(c.resyncs.Get() + 1)
		}
	})
	observe.Reconciler[wanted]{
		Want:   observe.View(c.want, c.Book, c.Address, c.Network, &c.resyncs, c.deletions, &c.narrows),
		Report: report,
		Apply: func(ctx context.Context, w wanted) error {
			c.Conditions.Replace(health.NoRoute, w.plan.Unreachable)
			err := c.apply(ctx, host, w)
			c.Wired.Set(err == nil)
			c.tried.Set(true)
			return err
		},
	}.Run(ctx)
}

func (c *Controller) want() wanted {
	host := c.Network.Get()
	return wanted{c.planOn(host), host, c.resyncs.Get() + c.deletions.Get()}
}

// planOn reads nothing that Run sets, since Guard may start first.
func (c *Controller) planOn(host nodeip.Snapshot) Plan {
	plan := NewPlan(c.Settings, c.Book.Entries(), host, c.Address.Get().MTU)
	plan.Narrows = c.narrows.Get()
	return plan
}

func (c *Controller) apply(ctx context.Context, host machine, w wanted) error {
	prepareErr := host.prepare(ctx, w.plan)
	if c.Settings.Backend == cluster.NoBackend {
		return prepareErr
	}
	table := w.plan.Ruleset()
	// The filter goes first, so that the VXLAN port is never open to all.
	if err := c.filtered.become(rules{table.String(), w.round}, func() error { return host.filter(ctx, table) }); err != nil {
		return errors.Join(prepareErr, err)
	}
	connectErr := host.connect(w.plan, c.ProxyMode)
	return errors.Join(prepareErr, connectErr)
}
