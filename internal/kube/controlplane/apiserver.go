// Package controlplane runs what a server adds to Kubernetes: the API server, the controller manager and the
// scheduler, with their files.
package controlplane

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
	"rove/internal/mesh"
)

// APIServer runs this server's API server, and knows whether it is ready.
type APIServer struct {
	Node     component.Node
	Children *supervisor.Supervisor
	// Needs must succeed before each start.
	Needs func(context.Context) error
	// Probe returns why this server's own API server is not ready.
	Probe func(context.Context) error
	// Stored is whether the datastore answers, and Rivals whether there may be other servers.
	Stored, Rivals observe.Reader[bool]
	// Serving is its output.
	Serving    *observe.Value[bool]
	Conditions *health.Conditions
	Log        *slog.Logger

	child    *supervisor.Child
	stopping atomic.Bool
}

// Start hands the API server to the supervisor, which fixes its place in the order of stopping.
func (a *APIServer) Start() {
	spec := a.Node.Child(programs.APIServer, a.Node.APIServerArgs(), a.Needs)
	spec.OwnMounts = a.Node.RunsPods() // which shows that rove has the right to mount
	// With the 30 s before a ping, this outlasts a stall on the way to a kubelet. The environment's own value wins.
	spec.Env = append([]string{"HTTP2_PING_TIMEOUT_SECONDS=45"}, spec.Env...)
	spec.BeforeStop = a.withdraw
	a.child = a.Children.Start(spec)
}

// Run keeps Serving true while the API server is ready, until ctx ends.
func (a *APIServer) Run(ctx context.Context) {
	changed, unsubscribe := observe.Wake(&a.child.State, a.Stored, a.Serving, a.Rivals)
	defer unsubscribe()
	for {
		ready := a.check(ctx)
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(probeEvery(ready, a.Rivals.Get())):
		}
	}
}

func (a *APIServer) check(ctx context.Context) (ready bool) {
	err := errors.New("it is not running")
	if a.child.State.Get().Phase == supervisor.Running {
		err = a.Probe(ctx)
	}
	a.Serving.Set(err == nil && !a.stopping.Load())
	if err != nil {
		a.Log.Debug("the API server is not ready", "error", err)
		a.Conditions.Raise(health.API, "", "this server's API server is not ready")
		return false
	}
	a.Conditions.Clear(health.API, "")
	return true
}

func probeEvery(ready, rivals bool) time.Duration {
	switch {
	case !ready:
		return 100 * time.Millisecond
	case rivals:
		return time.Second
	}
	return 5 * time.Second // there is no other to send clients to
}

// HandOver sends clients to the other servers, if one is serving, before the API server is stopped.
func (a *APIServer) HandOver(others []mesh.Linked) {
	if slices.ContainsFunc(others, func(l mesh.Linked) bool { return l.Serving }) {
		a.withdraw()
	}
}

// withdraw has new clients sent elsewhere or held, since an API server that is stopping refuses them.
func (a *APIServer) withdraw() {
	if !a.stopping.Swap(true) {
		a.Serving.Set(false)
		time.Sleep(300 * time.Millisecond) // for the news to travel
	}
}
