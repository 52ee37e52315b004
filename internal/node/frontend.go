package node

import (
	"context"
	"os"

	"rove/internal/base/health"
	"rove/internal/base/programs"
	"rove/internal/builtin"
	"rove/internal/cluster"
	"rove/internal/host/movehook"
	"rove/internal/host/supervisor"
	"rove/internal/kube/component"
	"rove/internal/mesh/follow"
)

// startFrontend starts what lets people find the node. running ends as the node begins to stop.
func (m *member) startFrontend(running context.Context) {
	m.frontend = &builtin.Frontend{
		Manager: m.addonManager(), Node: m.spec, Book: m.mesh.Book, Network: &m.host.Network, Address: &m.host.Address, Serving: &m.serving,
	}
	m.frontend.Prepare(m.adverts)
	m.Reconcile("floating addresses", m.frontend.Run)
	parted := make(chan struct{})
	go func() {
		defer close(parted)
		m.frontend.Hold(running)
	}()
	// The handover needs the mesh's socket.
	m.BeforeStop(func() { <-parted })
	if m.Config.OnMove != "" {
		m.Go(m.runMoveHook)
	}
}

func (m *member) runMoveHook(ctx context.Context) {
	log := supervisor.OpenLog(m.Config.DataDir.Logs(), "on-move")
	defer log.Close()
	movehook.Hook{
		Program: m.Config.OnMove, Env: component.Environ(programs.Helm, m.Config.DataDir, os.Environ()), // with proxies, and no secrets
		Node: m.spec.Member.Name, Address: &m.host.Address, Memory: m.Config.DataDir.MoveHook(),
		Output: log, Report: m.Conditions.Reporter(health.OnMove, ""),
	}.Run(ctx)
}

// greeting is what a server tells a laptop's proxy.
func (m *member) greeting(roster cluster.Roster) follow.Greeting {
	targets := follow.Targets(m.mesh.Book.Entries(), m.mesh.Book.Frontend(), roster.TLSNames)
	return follow.Greeting{Server: m.spec.Member.Name, Serving: m.serving.Get(), Targets: targets}
}
