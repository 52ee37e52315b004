package node

import (
	"context"
	"errors"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/builtin/nodesync"
	"rove/internal/host/supervisor"
	"rove/internal/kube"
	"rove/internal/kube/component"
)

func (p *controlPlane) startControllers() {
	p.spawn(func(ctx context.Context) {
		observe.Follow(ctx, p.mayHaveRivals, p.runUpstreamControllers, p.docs.Roster)
	})
	if p.config.RemoveAgentsAfter > 0 {
		p.spawn(p.removeAbsentAgents)
	}
	p.reconcile("built-in objects", observe.Loop{Inputs: on(&p.recorded), Every: time.Minute, Step: func(ctx context.Context) error {
		if err := p.awaitAPI(ctx); err != nil {
			return err
		}
		settings := p.spec.Settings
		settings.Addons = p.recorded.Get()
		return kube.ApplyBuiltins(ctx, p.admin, settings)
	}})
	p.spawn(func(ctx context.Context) {
		if p.awaitAPI(ctx) == nil {
			r := nodesync.Reconciler{Client: p.admin, Roster: p.docs.Roster, Mesh: p.mesh, Dismiss: p.keeper.Dismiss, Log: p.log}
			r.Run(ctx, p.conditions.Reporter(health.Reconcile, "Nodes"))
		}
	})
}

// mayHaveRivals reports whether another server could run controllers. A database admits servers with no word to
// this one, and one that was just removed may not have stopped yet.
func (p *controlPlane) mayHaveRivals() bool {
	return p.electing.Get() || p.store.Shared() || p.config.BootstrapExpect > 1 || len(p.docs.Roster.Get().Servers()) > 1
}

// runUpstreamControllers runs the controller manager and the scheduler until ctx ends. On a lone server they hold
// no lease: renewing it is a fifth of an idle node's work, and after a restart they would have to wait it out.
func (p *controlPlane) runUpstreamControllers(ctx context.Context, elect bool) {
	p.electing.Set(elect)
	needs := func(ctx context.Context) error {
		if err := p.awaitAPI(ctx); err != nil || elect {
			return err
		}
		// The roster's copy on disk may be behind.
		if _, err := p.docs.Roster.Fetch(ctx); err != nil || !p.mayHaveRivals() {
			return err
		}
		return errors.New("another server has joined")
	}
	if !p.config.DisableScheduler {
		defer p.children.Dismiss(p.supervise(component.Scheduler, p.spec.SchedulerArgs(elect), needs))
	}
	if !p.config.DisableControllers {
		manager := p.supervise(component.ControllerManager, p.spec.ControllerManagerArgs(elect), needs)
		defer p.children.Dismiss(manager)
		if !elect {
			p.restartAfterOutages(ctx, manager)
		}
	}
	<-ctx.Done()
}

// restartAfterOutages does to the controller manager what losing its lease would. One that lived through an outage
// of the API would take every node for silent, and mark its pods not ready.
func (p *controlPlane) restartAfterOutages(ctx context.Context, manager *supervisor.Child) {
	observe.Follow(ctx, p.serving.Get, func(ctx context.Context, serving bool) {
		if !serving && observe.Sleep(ctx, 10*time.Second) {
			manager.Restart()
		}
	}, &p.serving)
}

// awaitElections returns once no controller runs here without a lease. Only then is a second server welcomed.
func (p *controlPlane) awaitElections(ctx context.Context) error {
	return observe.Until(ctx, p.electing.Get, &p.electing)
}

func (p *controlPlane) removeAbsentAgents(ctx context.Context) {
	absences := nodesync.Absences{}
	observe.Loop{Inputs: on(p.mesh, &p.serving), Every: time.Second, Report: p.reporter("absent agents"), Step: func(ctx context.Context) (err error) {
		// A server that hears nobody, or few of the other servers, may be the one that is away.
		if !p.serving.Get() || len(p.mesh.Links()) == 0 || len(p.mesh.Servers()) < len(p.docs.Roster.Get().Servers())/2 {
			clear(absences)
			return nil
		}
		for _, agent := range absences.Overdue(time.Now(), p.docs.Roster.Get(), p.mesh.Seen, p.config.RemoveAgentsAfter) {
			p.log.Info("removing an agent that has been away for too long", "node", agent.Name)
			err = errors.Join(err, p.keeper.Dismiss(ctx, agent.ID()))
		}
		return err
	}}.Run(ctx)
}
