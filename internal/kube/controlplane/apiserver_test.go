package controlplane

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"testing"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/programs"
	"rove/internal/cluster"
	"rove/internal/host/supervisor/supervisortest"
	"rove/internal/kube/kubetest"
	"rove/internal/mesh"
)

// gate is a check that fails while it is shut.
type gate struct {
	shut  atomic.Bool
	tries atomic.Int32
}

func (g *gate) try(context.Context) error {
	g.tries.Add(1)
	if g.shut.Load() {
		return errors.New("not yet")
	}
	return nil
}

func (g *gate) awaitTries(t *testing.T, more int32) {
	t.Helper()
	want := g.tries.Load() + more
	kubetest.Await(t, "more tries", func() bool { return g.tries.Load() >= want })
}

func runAPIServer(t *testing.T, needs, probe *gate, stored observe.Reader[bool]) *APIServer {
	a := &APIServer{
		Children: supervisortest.New(t), Needs: needs.try, Probe: probe.try, Stored: stored, Rivals: &observe.Value[bool]{},
		Serving: &observe.Value[bool]{}, Conditions: &health.Conditions{}, Log: slog.New(slog.DiscardHandler),
	}
	a.Node.Settings = cluster.Settings{}.WithDefaults()
	a.Node.DisableAgent = true // a mount namespace would need root
	a.Start()
	kubetest.Go(t, func() { a.Run(t.Context()) })
	return a
}

func TestAPIServerServesOnlyWhileItRunsAndIsReady(t *testing.T) {
	var needs, probe gate
	var stored observe.Value[bool]
	needs.shut.Store(true)
	a := runAPIServer(t, &needs, &probe, &stored)
	notReady := func() bool {
		c := a.Conditions.List()
		return !a.Serving.Get() && len(c) == 1 && c[0].Code == health.API
	}
	needs.awaitTries(t, 3)
	kubetest.Await(t, "the condition", notReady)
	if starts := supervisortest.State(a.Children, programs.APIServer).Starts; starts != 0 || probe.tries.Load() != 0 {
		t.Fatalf("%d starts and %d probes before its needs were met", starts, probe.tries.Load())
	}

	needs.shut.Store(false)
	kubetest.Await(t, "serving", func() bool { return a.Serving.Get() && len(a.Conditions.List()) == 0 })

	probe.shut.Store(true)
	stored.Set(true)
	kubetest.Await(t, "a failed probe", notReady)
	probe.shut.Store(false)
	kubetest.Await(t, "serving again", a.Serving.Get)

	a.child.Stop()
	kubetest.Await(t, "the end of the process", notReady)
}

func TestAPIServerHandsOverOnlyToAServerThatServes(t *testing.T) {
	var needs, probe gate
	var stored observe.Value[bool]
	a := runAPIServer(t, &needs, &probe, &stored)
	kubetest.Await(t, "serving", a.Serving.Get)
	a.HandOver([]mesh.Linked{server(2, false)})
	if !a.Serving.Get() {
		t.Fatal("the only server that serves sent its clients away")
	}
	a.HandOver([]mesh.Linked{server(2, false), server(3, true)})
	if !a.check(t.Context()) || a.Serving.Get() {
		t.Fatal("a good probe undid the hand-over")
	}
}

func TestAPIServerTakesNoNewClientsOnceItIsStopped(t *testing.T) {
	var needs, probe gate
	var stored observe.Value[bool]
	a := runAPIServer(t, &needs, &probe, &stored)
	kubetest.Await(t, "serving", a.Serving.Get)
	go a.child.Stop()
	kubetest.Await(t, "clients to be held", func() bool { return !a.Serving.Get() })
	if !a.stopping.Load() {
		t.Error("it was stopped while it still took clients")
	}
}
