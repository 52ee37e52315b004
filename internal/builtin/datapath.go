package builtin

import (
	"context"

	"rove/internal/base/fsutil"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/cluster"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
	"rove/internal/kube/worker"
)

// DataPath runs the process that serves pods the API and, unless that is disabled, DNS. They share one to save memory.
type DataPath struct {
	Node         component.Node
	Addons       observe.Reader[cluster.Addons]
	Registration worker.Registration
	// Planned is whether the process has been told where the servers are.
	Planned  observe.Reader[bool]
	Children *supervisor.Supervisor
}

// Run keeps one running until ctx ends, and leaves it running then.
func (d DataPath) Run(ctx context.Context) {
	hasDNS := func() bool { return d.Addons.Get().NodeDNS() }
	observe.Follow(ctx, hasDNS, func(ctx context.Context, hasDNS bool) {
		spec := d.Node.Child(programs.APIBalancer, nil, d.planned)
		if hasDNS {
			spec = d.Node.Child(programs.CoreDNS, d.Node.CoreDNSArgs(), d.mayResolve)
		}
		spec.Outlives = true
		child := d.Children.Start(spec)
		defer d.Children.Dismiss(child)
		<-ctx.Done()
	}, d.Addons)
}

func (d DataPath) planned(ctx context.Context) error {
	return observe.Until(ctx, d.Planned.Get, d.Planned)
}

// mayResolve needs no server, once CoreDNS has something to answer from.
func (d DataPath) mayResolve(ctx context.Context) error {
	if err := d.planned(ctx); err != nil {
		return err
	}
	if d.Registration.Client() != nil && fsutil.Exists(d.Node.KnownServices()) {
		return nil
	}
	return d.Registration.Check(ctx)
}
