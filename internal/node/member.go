package node

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"slices"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/builtin"
	"rove/internal/builtin/podprobe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/host/netmon"
	"rove/internal/host/tailscale"
	"rove/internal/kube"
	"rove/internal/kube/component"
	"rove/internal/kube/worker"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/advertise"
	"rove/internal/mesh/apilb"
	"rove/internal/mesh/floating"
	"rove/internal/mesh/link"
	"rove/internal/node/daemon"
	"rove/internal/node/enrol"
	"rove/internal/node/preflight"
	"rove/internal/node/status"
	"rove/internal/store/datastore"
)

// member holds what both roles are wired from, once the node knows its cluster.
type member struct {
	*daemon.Process
	// disk has a record and a roster only on a server.
	disk  datastore.Disk
	trust cluster.Trust
	spec  component.Node

	host     *netmon.Follower
	moves    *status.Moves
	mesh     *mesh.Mesh
	adverts  *floating.Socket
	frontend *builtin.Frontend
	judge    *podprobe.Judge
	balancer apilb.Balancer
	// runtime is nil on a node that runs no pods.
	runtime *worker.Runtime
	// serving is whether this node's own API server is ready.
	serving observe.Value[bool]
	// recorded are the add-ons as this server has them, and addons as the cluster has.
	recorded observe.Value[cluster.Addons]
	addons   observe.Reader[cluster.Addons]
}

// connect follows the host's address, and links the node to its cluster. server is nil on an agent.
func connect(ctx context.Context, p *daemon.Process, server *serverBase, arrival enrol.Outcome) (*member, error) {
	disk, self, err := enrol.Load(p.Config, p.Self.Key.ID())
	if err != nil {
		return nil, err
	}
	m := &member{Process: p, disk: disk, trust: disk.Membership.Trust}
	m.spec = component.Node{Config: p.Config, Member: self, Settings: m.trust.Settings.WithDefaults(), Store: p.Store, Host: preflight.Inspect(p.Config)}
	if arrival.Resumed {
		p.Console.Done("This is the %s %s of cluster %s", self.Role, self.Name, m.trust.ID())
	}
	if err := m.followHost(arrival); err != nil {
		return nil, err
	}
	if err := m.startMesh(ctx, server, arrival); err != nil {
		return nil, err
	}
	m.judge = &podprobe.Judge{Settings: m.spec.Settings, Mesh: m.mesh, Conditions: m.Conditions}
	m.Go(m.judge.Run)
	m.balancer = apilb.Over(p.Life, wellknown.Local(p.Config.APIPort), &m.serving, m.mesh)
	return m, p.Serve(m.balancer.Listen(p.Config.Balancer()))
}

func (m *member) followHost(arrival enrol.Outcome) error {
	m.host = netmon.NewFollower(m.Config.DataDir.Address(), m.Config.Demand(m.spec.Settings))
	if arrival.Welcome != nil {
		m.host.Evidence.Set([]netip.Addr{arrival.Local.Addr()})
	}
	follow, err := m.host.Start(m.Life)
	if err != nil {
		return err
	}
	follow.Report = m.Conditions.Retrying("the host's network")
	m.Go(follow.Run)
	m.moves = &status.Moves{Settings: m.spec.Settings, Address: &m.host.Address, Network: &m.host.Network, Conditions: m.Conditions, Console: m.Console, Log: m.Log}
	m.Go(m.moves.Run)
	if m.spec.Settings.VPN != cluster.Tailscale {
		return nil
	}
	m.Go(func(ctx context.Context) {
		tailscale.Tailscale{Auth: m.Config.VPN}.Follow(ctx, m.host, m.Conditions.Reporter(health.VPN, ""))
	})
	m.Go(func(ctx context.Context) {
		if observe.Until(ctx, func() bool { return m.host.Conflict.Get() != nil }, &m.host.Conflict) == nil {
			m.Fail(fault.Usagef("%w", m.host.Conflict.Get()).Remedy("leave node-ip and node-iface out"))
		}
	})
	return nil
}

func (m *member) startMesh(ctx context.Context, server *serverBase, arrival enrol.Outcome) error {
	dir := m.Config.DataDir
	// All of the book can be learnt again, so a damaged one is no error.
	stored, _ := fsutil.Load[addrbook.Stored](dir.Book())
	book, err := addrbook.New(m.Self, m.disk.Membership, stored)
	if err != nil {
		return err
	}
	book.SetRoster(m.disk.Roster)
	former := book.Own().NodeInfo
	wireGuardKey, err := m.resumeNetwork(book)
	if err != nil {
		return err
	}
	m.recorded.Set(m.disk.Record.Settings.Addons.With(m.Config.Cluster.Addons))
	m.addons = observe.View(func() cluster.Addons { return advertise.NewestAddons(book, m.recorded.Get()) }, book, &m.recorded)

	publisher := advertise.Publisher{Config: m.Config, Book: book, Address: &m.host.Address, Addons: &m.recorded, Runtimes: slices.Sorted(maps.Keys(m.spec.Host.Runtimes))}
	publisher.Capacity = advertise.HostCapacity()
	if err := publisher.Publish(ctx); err != nil {
		return err
	}
	m.Reconcile("this node's info", publisher.Run)
	save := func(context.Context) error { return fsutil.Save(dir.Book(), book.Stored()) }
	m.Go(observe.Loop{Inputs: []observe.Source{book}, Step: save, Report: m.Conditions.Retrying("the address book")}.Run)

	beacons, err := net.ListenUDP("udp", &net.UDPAddr{Port: wellknown.BeaconPort})
	if err != nil {
		return err
	}
	m.adverts = floating.Share(beacons, m.trust.BeaconKey)
	m.mesh, err = mesh.New(mesh.Options{
		Self: m.Self, Book: book, Beacons: m.adverts, BeaconKey: m.trust.BeaconKey,
		Network: &m.host.Network, Evidence: &m.host.Evidence, Serving: &m.serving,
		Expel:      func(reason error) { m.Fail(errors.Join(reason, identity.Fence(dir.Node(), reason))) },
		Conditions: m.Conditions, Log: m.Log,
	})
	if err != nil {
		return err
	}
	if arrival.Welcome != nil {
		m.mesh.Suggest(arrival.Remote.String())
	}
	if server != nil {
		server.port.Mux.Handle(link.ALPN, m.mesh.Accept)
		m.Go(func(ctx context.Context) { m.mesh.SeekOriginal(ctx, former) })
	}
	superseded := book.Former(stored)
	m.Go(m.mesh.Run)
	m.startWireGuard(wireGuardKey, server)
	m.Go(func(ctx context.Context) { m.mesh.Summon(ctx, superseded) })
	return nil
}

func (m *member) addonManager() builtin.Manager {
	return builtin.Manager{Addons: m.addons, Conditions: m.Conditions}
}

func (m *member) renewalAlarm() *kube.RenewalAlarm {
	return &kube.RenewalAlarm{Node: m.spec.Member.Name, APIReady: m.balancer.Ready}
}
