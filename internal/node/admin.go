package node

import (
	"context"
	"net/http"
	"os"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/dns"
	"rove/internal/config"
	"rove/internal/host/firewall"
	"rove/internal/mesh/report"
	"rove/internal/mesh/wire"
	"rove/internal/node/adminapi"
	"rove/internal/node/daemon"
	"rove/internal/node/logs"
	"rove/internal/node/monitoring"
	"rove/internal/node/status"
	"rove/internal/node/timeline"
	"rove/internal/store/datastore"
)

// admin is how people see and command the node, from its first moment.
type admin struct {
	api       *adminapi.Server
	reporter  *status.Reporter
	firewalls *firewall.Controller
	history   timeline.Log
	// hints are what a person has suggested to a node that has not joined yet.
	hints observe.Value[[]string]
}

// role is what a control plane, or the part that runs pods, adds to the node's commands and status.
type role struct {
	ready, rotate func(context.Context) error
	// These are nil in a role that has none.
	commands   func(*adminapi.Server)
	datastore  func(context.Context) *datastore.Status
	registries http.Handler
	paths      status.Paths
	leader     func(context.Context) string
	metrics    monitoring.Source
	plane      *plane
}

func historyOf(p *daemon.Process) timeline.Log {
	return timeline.Log{Dir: p.Config.DataDir.Logs(), Logger: p.Log}
}

func startAdmin(p *daemon.Process) (*admin, error) {
	a := &admin{
		api:       adminapi.NewServer(p.Config.Role),
		reporter:  &status.Reporter{Config: p.Config, ID: p.Self.Key.ID(), Children: p.Children, Conditions: p.Conditions},
		firewalls: &firewall.Controller{Manual: p.Config.Firewall == config.ManualFirewall, Conditions: p.Conditions, Console: p.Console},
		history:   historyOf(p),
	}
	adminapi.Show(a.api, report.GetEvents, func(_ context.Context, within time.Duration) (report.Events, error) {
		events, err := a.history.Events(within)
		events.Node = a.reporter.Name()
		return events, err
	})
	adminapi.Show(a.api, report.ReadLog, logs.Folder(p.Config.DataDir.Logs()).Read)
	adminapi.Show(a.api, report.Diagnose, status.Doctor{Executable: "/proc/self/exe", Dir: p.Config.DataDir}.Diagnose)
	adminapi.Show(a.api, adminapi.GetStatus, func(ctx context.Context, none wire.None) (adminapi.Status, error) {
		s, err := a.reporter.Status(ctx, none)
		s.Firewalls = a.firewalls.Reports()
		return s, err
	})
	adminapi.Answer(a.api, adminapi.GetFirewalls, func(context.Context, wire.None) ([]firewall.Report, error) { return a.firewalls.Reports(), nil })
	adminapi.Answer(a.api, adminapi.StopKubelet, p.StopKubelet)
	adminapi.Answer(a.api, adminapi.Hint, func(_ context.Context, targets []string) (string, error) {
		a.hints.Set(targets)
		return "", nil
	})
	p.Go(func(ctx context.Context) { a.reporter.Narrate(ctx, p.Console) })
	return a, p.Serve(a.api.Listen(p.Config.DataDir.ControlSocket()))
}

// metricSources takes the API server's, which is nil on an agent.
func metricSources(m *member, api monitoring.Source) monitoring.Sources {
	return monitoring.Sources{
		monitoring.APIServer: api,
		monitoring.Rove:      monitoring.At(func() (string, error) { return wellknown.Local(wellknown.MetricsPort).String(), nil }),
		monitoring.CoreDNS: monitoring.At(func() (string, error) {
			corefile, err := os.ReadFile(m.spec.Corefile())
			address, _ := dns.MetricsAddress(string(corefile))
			return address, err
		}),
	}
}

// serve answers for a member that has started. Its last role says whether it is ready.
func (a *admin) serve(m *member, roles []role) error {
	adminapi.Answer(a.api, adminapi.Hint, func(_ context.Context, targets []string) (string, error) {
		if len(targets) == 0 {
			return "", nil
		}
		return m.mesh.Hint(m.Life, targets)
	})
	if !m.Config.IsServer() {
		a.api.ServeAgentLeave(m.mesh)
	}
	var rotations []func(context.Context) error
	for _, r := range roles {
		rotations = append(rotations, r.rotate)
		if r.commands != nil {
			r.commands(a.api)
		}
	}
	a.api.ServeRotation(rotations...)
	first, last := roles[0], roles[len(roles)-1]
	a.reporter.Started(status.Member{Trust: m.trust, Address: &m.host.Address, Network: &m.host.Network, Mesh: m.mesh, Datastore: first.datastore, Ready: last.ready, Paths: last.paths})
	adminapi.Show(a.api, monitoring.Scrape, metricSources(m, first.metrics).Scrape)
	recorder := &timeline.Recorder{
		Log: a.history, Mesh: m.mesh, Conditions: m.Conditions, Boot: timeline.ThisBoot(), Uptime: time.Since(m.Began),
		Paths: last.paths, Leader: first.leader,
	}
	if first.plane != nil {
		recorder.Roster = first.plane.docs.Roster
		recorder.Earlier = m.disk.Roster.Entries
	}
	m.Go(recorder.Run)
	return m.Serve(status.Endpoint{Config: m.Config, Mesh: m.mesh, Moves: m.moves, Conditions: m.Conditions, Registries: last.registries, Paths: last.paths}.Listen())
}
