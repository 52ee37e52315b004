package node

import (
	"context"
	"errors"
	"io"
	"net"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/builtin"
	"rove/internal/builtin/localpath"
	"rove/internal/builtin/nodesync"
	"rove/internal/kube"
	"rove/internal/kube/controlplane"
	"rove/internal/kube/credentials"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/report"
	"rove/internal/mesh/tunnel"
	"rove/internal/node/access"
	"rove/internal/node/adminapi"
	"rove/internal/node/enrol"
	"rove/internal/node/preflight"
	"rove/internal/node/timeline"
	"rove/internal/store/backend"
	"rove/internal/store/datastore"
	"rove/internal/store/etcd"
	"rove/internal/store/snapshots"
)

// plane is what a running control plane offers to the rest of the node.
type plane struct {
	docs   datastore.Docs
	client kube.Client
	keeper backend.Keeper
	taker  snapshots.Taker
}

// startControlPlane starts what a server adds to an agent.
func startControlPlane(ctx context.Context, m *member, server *serverBase, arrival enrol.Outcome) (role, error) {
	docs := datastore.NewDocs(server.backend.Client, m.Config.DataDir, m.disk.Record, m.disk.Roster)
	removals := &controlplane.Removals{Roster: docs.Roster, Book: m.mesh.Book, File: m.Config.DataDir.Members()}
	files, client, err := startFiles(ctx, m, docs, removals)
	if err != nil {
		return role{}, err
	}
	keeper, follower, err := startDatastore(m, server.backend, docs)
	if err != nil {
		return role{}, err
	}
	folders := localpath.Over(m.mesh, localpath.Folders(m.Config.DataDir.Volumes()), docs.Roster.Fetch)
	folders.Suffix = localpath.SuffixOf(m.disk.Record)
	taker := snapshots.Taker{
		Config: m.Config, Node: m.spec.Member.Name, Store: server.backend.Client, Record: m.disk.Record,
		NodeInfos: func() []addrbook.Signed { return m.mesh.Book.Stored().NodeInfos },
		Volumes:   folders.Read,
		API:       client.CoreV1(),
		Written: func(path string) {
			historyOf(m.Process).Note(report.Backup, m.spec.Member.Name, "saved the snapshot "+path)
		},
	}
	if !m.Config.Snapshots.Disabled {
		m.Go(func(ctx context.Context) { taker.OnSchedule(ctx, m.Conditions.Reporter(health.SnapshotFailed, "")) })
	}
	controllers := &controlplane.Controllers{Node: m.spec, Children: m.Children, Roster: docs.Roster, AwaitAPI: m.balancer.Await, Serving: &m.serving}
	api := &controlplane.APIServer{
		Node: m.spec, Children: m.Children, Needs: apiNeeds(m, docs, removals, taker), Stored: &follower.Stored, Rivals: controllers.Rivals(),
		Serving: &m.serving, Conditions: m.Conditions, Log: m.Log,
	}
	door := startDoor(m, docs, &follower.Stored, server.port)
	if err := startAPI(m, api, files, server.port, door.serveMetrics); err != nil {
		return role{}, err
	}
	own, err := files.OwnClient()
	if err != nil {
		return role{}, err
	}
	bindings := access.Bindings{Client: client, Roster: docs.Roster, AwaitAPI: m.balancer.Await}
	m.Reconcile("the grants' bindings", bindings.Run)
	m.Go(controllers.Run)
	startNodeSync(m, client, docs, keeper)
	startBuiltins(m, client, folders)
	startVolumeRestore(m, client, folders)

	credentials.Serve(m.mesh, m.disk.Record, files.APIHosts)
	server.port.Gate.Open(&enrol.Host{
		Own: m.disk.Membership, Docs: docs, Mesh: m.mesh, Store: m.Store, Stated: &follower.Stated,
		Dismiss: keeper.Dismiss, MakeRoom: controllers.AwaitElections,
	})
	if arrival.Announce != nil {
		complete := func() bool { return int(docs.Roster.Get().LastSeat) >= m.Config.BootstrapExpect }
		m.Go(func(ctx context.Context) { arrival.Announce(ctx, complete) })
	}
	return role{
		ready:     func(ctx context.Context) error { return kube.AdmitsPods(ctx, client) },
		rotate:    files.Rotate,
		datastore: keeper.Describe,
		leader:    leaderOf(keeper),
		metrics: func(ctx context.Context) (io.ReadCloser, error) {
			return own.Discovery().RESTClient().Get().AbsPath("/metrics").MaxRetries(0).Stream(ctx)
		},
		plane: &plane{docs, client, keeper, taker},
		commands: func(s *adminapi.Server) {
			access.Service{Roster: docs.Roster, Files: files, Mesh: m.mesh, Bindings: bindings, Enforce: removals.Apply, Note: historyOf(m.Process).Note}.Register(s)
			door.open(s)
			saver := snapshots.Service{Taker: taker}
			s.ServeSnapshots(saver)
			adminapi.Tokens{Config: m.Config, Docs: docs, Book: m.mesh.Book, SaveSnapshot: saver.SaveNamed}.Register(s)
			adminapi.Members{Self: m.spec.Member, Roster: docs.Roster, Book: m.mesh.Book, Embedded: server.backend.Embedded(), Dismiss: keeper.Dismiss}.Register(s, &m.mesh.Calls)
		},
	}, nil
}

// leaderOf returns what names etcd's leader, or nil for another datastore.
func leaderOf(keeper backend.Keeper) func(context.Context) string {
	embedded, isEtcd := keeper.(*etcd.Keeper)
	if !isEtcd {
		return nil
	}
	return func(ctx context.Context) string { return embedded.Leader(ctx, timeline.NoLeader) }
}

// startFiles writes what the components read, and returns a client of whichever API server is ready.
func startFiles(ctx context.Context, m *member, docs datastore.Docs, removals *controlplane.Removals) (*controlplane.Files, kube.Client, error) {
	files := &controlplane.Files{Node: m.spec, Record: docs.Record, Roster: docs.Roster, Book: m.mesh.Book}
	if err := errors.Join(files.Ensure(ctx), removals.Apply(ctx)); err != nil {
		return nil, kube.Client{}, err
	}
	client, err := files.Client()
	if err != nil {
		return nil, client, err
	}
	alarm := m.renewalAlarm()
	files.Renewed = func(ctx context.Context, result error) { alarm.Note(ctx, &client, result) }
	m.Reconcile("the control plane's files", files.Run)
	m.Reconcile("removed nodes", removals.Run)
	return files, client, nil
}

// startDatastore returns the datastore's keeper, and what follows the cluster's documents there.
func startDatastore(m *member, b *backend.Backend, docs datastore.Docs) (backend.Keeper, *backend.Sync, error) {
	agentSecret, err := enrol.AgentSecret(m.Config)
	if err != nil {
		return nil, nil, err
	}
	follower := &backend.Sync{
		Config: m.Config, AgentSecret: agentSecret, Docs: docs, Book: m.mesh.Book, Live: m.mesh.AllPresent, Links: m.mesh,
		Conditions: m.Conditions, Fail: m.Fail, Addons: &m.recorded,
	}
	keeper := b.Keep(backend.Server{Node: m.spec, Docs: docs, Mesh: m.mesh, Address: &m.host.Address, Stored: &follower.Stored, Log: m.Log, Warn: m.Warn, Restart: m.Restart})
	follower.Dismiss = keeper.Dismiss
	m.Go(keeper.Run)
	m.Go(follower.Run)
	m.Announce(&follower.Stored, "The datastore answers: %s", m.Store)
	return keeper, follower, nil
}

// apiNeeds keeps the API server from a datastore that is not this cluster's, or that a new version has not backed up. It
// also has it know of what was revoked while this server was off.
func apiNeeds(m *member, docs datastore.Docs, removals *controlplane.Removals, taker snapshots.Taker) func(context.Context) error {
	report := m.Conditions.Reporter(health.Upgrade, "")
	return func(ctx context.Context) error {
		if _, err := docs.Record.Fetch(ctx); err != nil {
			return err
		}
		if _, err := docs.Roster.Fetch(ctx); err != nil {
			return err
		}
		if err := removals.Apply(ctx); err != nil {
			return err
		}
		saved, err := taker.BeforeUpgrade(ctx)
		report(err)
		if saved != "" {
			m.Console.Done("This is another version of rove, so %s was saved first", saved)
		}
		return err
	}
}

func startAPI(m *member, api *controlplane.APIServer, files *controlplane.Files, port *enrol.Port, metrics func(context.Context, net.Conn)) (err error) {
	dir := m.Config.DataDir
	if err := m.Serve(tunnel.Listen(dir.EgressSocket(), m.mesh, !m.Config.Tunnels())); err != nil {
		return err
	}
	if api.Probe, err = files.Probe(); err != nil {
		return err
	}
	port.Mux.HandleAPI(controlplane.Router{Socket: dir.HandoffSocket(), Serving: &m.serving, Relay: m.balancer.Relay, Metrics: metrics}.Route)
	api.Start()
	m.Go(api.Run)
	m.BeforeStop(func() { api.HandOver(m.mesh.Servers()) })
	m.Announce(&m.serving, "The API is served on port %d", m.Config.APIPort)
	return nil
}

func startNodeSync(m *member, client kube.Client, docs datastore.Docs, keeper backend.Keeper) {
	nodes := &nodesync.Reconciler{Client: client, Roster: docs.Roster, Mesh: m.mesh, Verdicts: &m.judge.Verdicts, Dismiss: keeper.Dismiss, Log: m.Log}
	m.Go(func(ctx context.Context) {
		if m.balancer.Await(ctx) == nil {
			nodes.Run(ctx, m.Conditions.Reporter(health.Reconcile, "Nodes"))
		}
	})
	if after := m.Config.RemoveAgentsAfter; after > 0 {
		m.Reconcile("absent agents", nodesync.Reaper{After: after, Roster: docs.Roster, Mesh: m.mesh, Serving: &m.serving, Dismiss: keeper.Dismiss, Log: m.Log}.Run)
	}
}

func startVolumeRestore(m *member, client kube.Client, folders localpath.Nodes) {
	restorer := &localpath.Restorer{
		Client: client, Nodes: folders, Conditions: m.Conditions, Dir: m.Config.DataDir, Epoch: m.disk.Record.Epoch, Root: m.Config.LocalStoragePath,
	}
	m.Go(func(ctx context.Context) {
		if m.balancer.Await(ctx) == nil {
			restorer.Run(ctx)
		}
	})
}

func startBuiltins(m *member, client kube.Client, folders localpath.Nodes) {
	manager := m.addonManager()
	m.Go(builtin.PerServer{Manager: manager, Node: m.spec, Client: client, Children: m.Children, AwaitAPI: m.balancer.Await}.Run)
	addons := builtin.ClusterWide{
		Node: m.spec, Client: client, Mesh: m.mesh, Children: m.Children, Conditions: m.Conditions, Enabled: m.addons, Folders: folders, Runtimes: preflight.KnownRuntimes(),
	}.Addons()
	leader := controlplane.Leader{Seat: m.spec.Member.Seat, Serving: &m.serving, Others: observe.View(m.mesh.Servers, m.mesh)}
	m.Go(func(ctx context.Context) {
		leader.Run(ctx, func(ctx context.Context) { manager.Run(ctx, addons...) })
	})
}
