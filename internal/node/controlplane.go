package node

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"sync/atomic"
	"time"

	"k8s.io/client-go/kubernetes"

	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/host/supervisor"
	"rove/internal/kube"
	"rove/internal/kube/apihooks"
	"rove/internal/kube/component"
	"rove/internal/kube/credentials"
	"rove/internal/mesh/link"
	"rove/internal/mesh/portmux"
	"rove/internal/mesh/tunnel"
	"rove/internal/mesh/wire"
	"rove/internal/node/enrol"
	"rove/internal/store/datastore"
)

// controlPlane is what a server adds to an agent.
type controlPlane struct {
	*member
	docs   datastore.Docs
	keeper keeper
	// stored is whether the datastore answers, and holds this cluster.
	stored observe.Value[bool]
	// admin reaches whichever API server is ready.
	admin   kube.Client
	renewal renewal
	// electing is whether the controller manager and the scheduler run only while they hold a lease.
	electing observe.Value[bool]
	// stopping keeps this server from being offered as serving.
	stopping atomic.Bool
}

func (m *member) startControlPlane(ctx context.Context) (p *controlPlane, err error) {
	p = &controlPlane{member: m}
	p.docs = datastore.NewDocs(m.storage.client, m.config.DataDir, m.disk.Record, m.disk.Roster)
	if err := errors.Join(credentials.Ensure(ctx, p.bundles()...), p.writeFiles(), p.followRoster(ctx)); err != nil {
		return nil, err
	}
	if p.admin, err = kube.NewClient(m.config.Balancer(), "", m.trust().CA, m.spec.ClientBundle(component.Admin)); err != nil {
		return nil, err
	}
	m.reconcile("the control plane's files", observe.Loop{Inputs: on(p.docs.Record, p.docs.Roster, m.book), Every: credentials.CheckEvery(), Step: func(ctx context.Context) error {
		return errors.Join(p.renewal.tell(ctx, m, &p.admin, credentials.Ensure(ctx, p.bundles()...)), p.writeFiles())
	}})
	m.reconcile("removed nodes", observe.Loop{Inputs: on(p.docs.Roster, m.book), Step: p.followRoster})
	if err := p.startDatastore(); err != nil {
		return nil, err
	}
	if err := p.startAPI(); err != nil {
		return nil, err
	}
	p.startControllers()
	p.startBuiltins()

	credentials.Serve(m.mesh, m.disk.Record, p.apiHosts)
	wire.Handle(&m.mesh.Calls, leaveMethod, func(ctx context.Context, l *link.Link, _ wire.None) (wire.None, error) {
		return wire.None{}, p.keeper.Dismiss(ctx, l.ID)
	})
	m.gate.Open(&enrol.Host{Own: m.disk.Membership, Docs: p.docs, Mesh: m.mesh, Store: m.store, Dismiss: p.keeper.Dismiss, MakeRoom: p.awaitElections})
	if announce := m.arrival.Announce; announce != nil {
		m.spawn(func(ctx context.Context) {
			announce(ctx, func() bool { return int(p.docs.Roster.Get().LastSeat) >= m.config.BootstrapExpect })
		})
	}
	return p, nil
}

func (p *controlPlane) apiHosts() []string {
	return credentials.APIHosts(p.spec.Settings, p.docs.Roster.Get().WithTLSNames(p.config.TLSNames), p.book.Entries())
}

// writeFiles derives from the record everything that the control plane and its administrator read, but for
// certificates.
func (p *controlPlane) writeFiles() error {
	record := p.docs.Record.Get()
	named := map[string][]netip.Addr{}
	for _, entry := range p.book.Entries() {
		named[entry.Name] = entry.Chosen()
	}
	errs := []error{
		apihooks.WriteHosts(p.config.DataDir.APIHosts(), named),
		datastore.WriteTokens(p.config.DataDir, record),
		fsutil.MakeDir(p.config.DataDir.Manifests(), 0o700),
		fsutil.WriteAll(p.spec.ControlPlaneFiles(record)), fsutil.WriteAll(p.spec.EtcdFiles(record)),
	}
	for _, user := range []string{component.ControllerManager, component.Scheduler, component.MetricsServer, component.Admin} {
		k := credentials.Kubeconfig{Server: p.config.Balancer().String(), CA: p.trust().CA, Bundle: p.spec.ClientBundle(user)}
		errs = append(errs, k.Write(p.spec.ServerKubeconfig(user), fsutil.Private))
	}
	errs = append(errs, p.adminKubeconfig(wellknown.Local(p.config.APIPort).String()).Write(p.config.Kubeconfig, fs.FileMode(p.config.KubeconfigMode)))
	if gid, err := p.config.KubeconfigGID(); gid >= 0 || err != nil {
		errs = append(errs, err, os.Chown(p.config.Kubeconfig, -1, gid))
	}
	return errors.Join(errs...)
}

func (p *controlPlane) adminKubeconfig(server string) credentials.Kubeconfig {
	return credentials.Kubeconfig{
		Name: p.config.KubeconfigName, Server: server, CA: p.trust().CA, Bundle: p.spec.ClientBundle(component.Admin), Portable: true,
	}
}

// followRoster bars removed nodes from links and from the API.
func (p *controlPlane) followRoster(context.Context) error {
	p.book.Remove(p.docs.Roster.Get().Removed)
	return apihooks.WriteRemoved(p.config.DataDir.Removed(), p.book.Removed())
}

func (p *controlPlane) startAPI() error {
	egress, err := wire.ListenUnix("unix", p.config.DataDir.EgressSocket())
	if err != nil {
		return err
	}
	p.spawn(func(ctx context.Context) {
		wire.Serve(ctx, egress, func(conn net.Conn) { tunnel.Connect(ctx, p.mesh, conn, !p.config.Tunnels()) })
	})
	own, err := kube.NewClient(wellknown.Local(p.config.APIPort), credentials.ProbeName, p.trust().CA, p.spec.ClientBundle(component.Admin))
	if err != nil {
		return err
	}
	p.front.HandleAPI(p.route)
	spec := p.childSpec(component.APIServer, p.spec.APIServerArgs(), func(ctx context.Context) error {
		if _, err := p.docs.Record.Fetch(ctx); err != nil {
			return err
		}
		return p.snapshotBeforeUpgrade(ctx)
	})
	spec.OwnMounts = p.config.RunsPods() // which shows that rove has the right to mount
	child := p.children.Start(spec)
	p.spawn(func(ctx context.Context) { p.probe(ctx, own, child) })
	return nil
}

// route gives a connection to this server's API server or, while that is not ready, to another's: a load
// balancer that checks only the port then never sends a client to a dead end.
func (p *controlPlane) route(ctx context.Context, call portmux.Call) {
	local := call.ServerName == credentials.ProbeName || call.ServerName == credentials.LoopbackName
	if local || p.serving.Get() {
		if portmux.Give(p.config.DataDir.HandoffSocket(), call.Conn, call.Consumed) == nil || local {
			return
		}
		p.serving.Set(false)
	}
	p.balancer.Relay(ctx, &wire.Replayed{Conn: call.Conn, Consumed: call.Consumed})
}

// probe keeps serving true while this server's own API server is ready.
func (p *controlPlane) probe(ctx context.Context, own kubernetes.Interface, child *supervisor.Child) {
	changed, unsubscribe := observe.Wake(&child.State, &p.stored, &p.serving, p.docs.Roster)
	defer unsubscribe()
	for announced := false; ; {
		err := errors.New("it is not running")
		if child.State.Get().Phase == supervisor.Running {
			err = kube.Ready(ctx, own)
		}
		p.serving.Set(err == nil && !p.stopping.Load())
		pause := time.Second
		if !p.mayHaveRivals() {
			pause = 5 * time.Second // there is no other to send clients to
		}
		if err != nil {
			pause = 100 * time.Millisecond
			p.log.Debug("the API server is not ready", "error", err)
			p.conditions.Raise(health.API, "", "this server's API server is not ready")
		} else if p.conditions.Clear(health.API, ""); !announced {
			announced = true
			p.console.Done("The API is served on port %d", p.config.APIPort)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-time.After(pause):
		}
	}
}

// awaitAPI returns once some API server is ready.
func (m *member) awaitAPI(ctx context.Context) error {
	return observe.Until(ctx, m.balancer.Ready, m.balancer.Inputs...)
}
