package builtin

import (
	"context"
	"errors"
	"sync"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/builtin/manifests"
	"rove/internal/cluster"
	"rove/internal/host/supervisor"
	"rove/internal/kube"
	"rove/internal/kube/component"
)

// PerServer is every server's part in the built-in services.
type PerServer struct {
	Manager
	Node     component.Node
	Client   kube.Client
	Children *supervisor.Supervisor
	// AwaitAPI returns once some API server is ready.
	AwaitAPI func(context.Context) error
}

// Run runs it until ctx ends.
func (s PerServer) Run(ctx context.Context) {
	var wg sync.WaitGroup
	wg.Go(func() { s.keepObjects(ctx) })
	wg.Go(func() { s.applyManifests(ctx) })
	s.Manager.Run(ctx, Addon{Name: cluster.MetricsServer, Provide: s.runMetricsServer})
	wg.Wait()
}

// keepObjects keeps the objects that every cluster has.
func (s PerServer) keepObjects(ctx context.Context) {
	observe.Reconciler[cluster.Addons]{
		Want: s.Addons, Resync: time.Minute, Report: s.Conditions.Retrying("built-in objects"),
		Apply: func(ctx context.Context, _ cluster.Addons) error {
			if err := s.AwaitAPI(ctx); err != nil {
				return err
			}
			settings := s.Node.Settings
			settings.Addons = s.Addons.Get() // they may have changed during the wait
			return kube.ApplyBuiltins(ctx, s.Client, settings)
		},
	}.Run(ctx)
}

func (s PerServer) applyManifests(ctx context.Context) {
	folder := manifests.Folder{Path: s.Node.DataDir.Manifests(), Client: s.Client}
	observe.Loop{Every: time.Second, Step: func(ctx context.Context) error {
		if s.AwaitAPI(ctx) == nil {
			s.Conditions.Replace(health.Manifest, folder.Scan(ctx))
		}
		return nil
	}}.Run(ctx)
}

func (s PerServer) runMetricsServer(ctx context.Context, _ func(error)) {
	spec := s.Node.Child(programs.MetricsServer, s.Node.MetricsServerArgs(), func(ctx context.Context) error {
		return errors.Join(s.AwaitAPI(ctx), kube.AdmitsPods(ctx, s.Client)) // and so does not slow a first start
	})
	spec.Optional = true
	child := s.Children.Start(spec)
	defer s.Children.Dismiss(child)
	<-ctx.Done()
}
