package worker

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"

	"rove/internal/base/observe"
	"rove/internal/host/nodeip"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
)

// Restarter runs the components that read the Node's addresses only as they start.
type Restarter struct {
	Node     component.Node
	Children *supervisor.Supervisor
	Address  observe.Reader[nodeip.State]
	// Registered succeeds once the Node shows the host's addresses.
	Registered func(context.Context) error
	Log        *slog.Logger
}

// run runs a program until ctx ends. It is started once needs succeeds and the Node shows the host's addresses,
// and again whenever those change and mayRestart agrees.
func (r Restarter) run(ctx context.Context, program string, args []string, needs, mayRestart func(context.Context) error) {
	var startedWith observe.Value[[]netip.Addr]
	child := r.Children.Start(r.Node.Child(program, args, func(ctx context.Context) error {
		startedWith.Set(nil)
		addrs := r.Address.Get().Chosen()
		if err := needs(ctx); err != nil {
			return err
		}
		if err := r.Registered(ctx); err != nil {
			return err
		}
		startedWith.Set(addrs)
		return nil
	}))
	defer r.Children.Dismiss(child)

	stale := func() bool { return moved(startedWith.Get(), r.Address.Get()) }
	for observe.Until(ctx, stale, r.Address, &startedWith) == nil && ctx.Err() == nil {
		_ = observe.Poll(ctx, func(ctx context.Context) error {
			if !stale() {
				return nil
			}
			err := mayRestart(ctx)
			if err == nil && stale() {
				r.Log.Info("restarting for the new address", "component", program)
				startedWith.Set(nil)
				child.Restart()
			}
			return err
		})
	}
}

// moved reports whether a program that started with these addresses, if it has started, has the wrong ones now.
func moved(startedWith []netip.Addr, now nodeip.State) bool {
	return startedWith != nil && (now.Lost || !slices.Equal(now.Chosen(), startedWith))
}
