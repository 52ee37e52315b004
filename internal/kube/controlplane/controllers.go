package controlplane

import (
	"context"
	"errors"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/cluster"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
)

// outageLimit is as long as a controller manager with a lease lives without the API.
const outageLimit = 10 * time.Second

// Roster is the cluster's, as last seen and as the datastore has it now.
type Roster interface {
	observe.Reader[cluster.Roster]
	Fetch(context.Context) (cluster.Roster, error)
}

// Controllers runs the controller manager and the scheduler. On a lone server they run without leader election:
// renewing a lease is a fifth of an idle node's work, and after a restart they would have to wait it out.
type Controllers struct {
	Node     component.Node
	Children *supervisor.Supervisor
	Roster   Roster
	// AwaitAPI returns once some API server is ready, and Serving is whether this server's is.
	AwaitAPI func(context.Context) error
	Serving  observe.Reader[bool]

	electing observe.Value[bool]
}

// Rivals is whether another server could run controllers. A database admits servers with no word to this one,
// and one that was just removed may not have stopped yet.
func (c *Controllers) Rivals() observe.Reader[bool] {
	return observe.View(func() bool {
		return c.electing.Get() || c.Node.Store.Shared() || c.Node.BootstrapExpect > 1 || len(c.Roster.Get().Servers()) > 1
	}, c.Roster)
}

// Run runs both until ctx ends, and restarts them with leader election once there may be a rival.
func (c *Controllers) Run(ctx context.Context) {
	rivals := c.Rivals()
	observe.Follow(ctx, rivals.Get, c.run, rivals)
}

// AwaitElections returns once no controller runs here without a lease. Only then is a second server welcomed.
func (c *Controllers) AwaitElections(ctx context.Context) error {
	return observe.Until(ctx, c.electing.Get, &c.electing)
}

func (c *Controllers) run(ctx context.Context, elect bool) {
	c.electing.Set(elect)
	needs := c.awaitAlone
	if elect {
		needs = c.AwaitAPI
	}
	if !c.Node.DisableScheduler {
		scheduler := c.Children.Start(c.Node.Child(programs.Scheduler, c.Node.SchedulerArgs(elect), needs))
		defer c.Children.Dismiss(scheduler)
	}
	if !c.Node.DisableControllers {
		manager := c.Children.Start(c.Node.Child(programs.ControllerManager, c.Node.ControllerManagerArgs(elect), needs))
		defer c.Children.Dismiss(manager)
		if !elect {
			restartAfterOutages(ctx, c.Serving, manager.Restart)
		}
	}
	<-ctx.Done()
}

// awaitAlone asks the datastore, since the roster's copy on disk may be behind.
func (c *Controllers) awaitAlone(ctx context.Context) error {
	if err := c.AwaitAPI(ctx); err != nil {
		return err
	}
	if _, err := c.Roster.Fetch(ctx); err != nil {
		return err
	}
	if c.Rivals().Get() {
		return errors.New("another server has joined")
	}
	return nil
}

// restartAfterOutages does to the controller manager what losing its lease would. One that lived through an outage
// of the API would take every node for silent, and mark its pods not ready.
func restartAfterOutages(ctx context.Context, serving observe.Reader[bool], restart func()) {
	observe.Follow(ctx, serving.Get, func(ctx context.Context, serving bool) {
		if !serving && observe.Sleep(ctx, outageLimit) {
			restart()
		}
	}, serving)
}
