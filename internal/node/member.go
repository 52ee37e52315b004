package node

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"rove/internal/base/fault"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/host/netmon"
	"rove/internal/host/nodeip"
	"rove/internal/kube/component"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/apilb"
	"rove/internal/mesh/link"
	"rove/internal/mesh/wire"
	"rove/internal/node/enrol"
	"rove/internal/node/preflight"
	"rove/internal/store/datastore"
)

// member is a node that knows its cluster.
type member struct {
	*node
	// disk has a record and a roster only on a server.
	disk    datastore.Disk
	spec    component.Node
	arrival enrol.Outcome

	host     *netmon.Follower
	book     *addrbook.Book
	mesh     *mesh.Mesh
	balancer apilb.Balancer
	// serving is whether this node's own API server is ready.
	serving observe.Value[bool]
	// recorded are the switches as this server has them, which its node info passes on.
	recorded observe.Value[cluster.Addons]
	moves    atomic.Uint64

	plane *controlPlane // nil on an agent
	pods  *workloads    // nil with disable-agent
}

func (n *node) enrol(ctx context.Context) (m *member, err error) {
	var arrival enrol.Outcome
	if !enrol.Joined(n.config.DataDir) {
		e := enrol.Enrolment{Config: n.config, Key: n.self.Key, Gate: n.gate, Bootstrap: n.found, Hints: n.hints.Get, Conditions: n.conditions, Console: n.console}
		if e.Stated, err = n.awaitVPN(ctx); err != nil {
			return nil, err
		}
		if arrival, err = e.Run(ctx); err != nil {
			return nil, err
		}
	} else {
		defer func() {
			if err == nil {
				n.console.Done("This is the %s %s of cluster %s", m.spec.Role, m.spec.Member.Name, m.trust().ID())
			}
		}()
	}
	if m, err = n.load(); err == nil {
		m.arrival = arrival
	}
	return m, err
}

// load reads a joined disk.
func (n *node) load() (m *member, err error) {
	m = &member{node: n}
	dir, id := n.config.DataDir, n.self.Key.ID()
	if n.config.IsServer() {
		if m.disk, err = datastore.Load(dir, id); err != nil {
			return nil, err
		}
	} else {
		m.disk.Membership, _ = fsutil.Load[cluster.Membership](dir.Membership())
	}
	claim, err := m.disk.Membership.Open(id)
	if err != nil {
		return nil, fault.Errorf("%s is damaged: %w", dir.Membership(), err).
			Remedy("delete that file and start with --server and --token: the cluster still knows this node's key")
	}
	m.spec = component.Node{Config: n.config, Member: claim.Member, Settings: m.trust().Settings.WithDefaults(), Store: n.store, Host: preflight.Inspect(n.config)}
	return m, nil
}

func (m *member) trust() cluster.Trust { return m.disk.Membership.Trust }

// connect follows the host's address, and links the node to its cluster.
func (m *member) connect(ctx context.Context) (err error) {
	c := m.config
	m.host = netmon.NewFollower(c.DataDir.Address(), c.Demand(m.spec.Settings))
	if m.arrival.Welcome != nil {
		m.host.Evidence.Set([]netip.Addr{m.arrival.Local.Addr()})
	}
	follow, err := m.host.Start(m.life)
	if err != nil {
		return err
	}
	m.reconcile("the host's network", follow)
	if m.spec.Settings.VPN == cluster.Tailscale {
		m.followVPN()
	}
	m.reconcile("the address", observe.Loop{Inputs: on(&m.host.Address, &m.host.Network), Step: m.addressReporter()})

	// All of the book can be learnt again, so a damaged one is no error.
	stored, _ := fsutil.Load[addrbook.Stored](c.DataDir.Book())
	if m.book, err = addrbook.New(m.self, m.disk.Membership, stored); err != nil {
		return err
	}
	m.book.Remove(m.disk.Roster.Removed)
	m.recorded.Set(m.disk.Record.Settings.Addons.With(c.Cluster.Addons))
	former := m.book.Own().NodeInfo
	if err := m.publish(ctx); err != nil {
		return err
	}
	m.reconcile("this node's node info", observe.Loop{Inputs: on(&m.host.Address, &m.recorded), Every: 15 * time.Second, Step: m.publish})
	m.reconcile("the address book", observe.Loop{Inputs: on(m.book), Step: func(context.Context) error {
		return fsutil.Save(c.DataDir.Book(), m.book.Stored())
	}})
	if err := m.startMesh(former); err != nil {
		return err
	}
	superseded := m.book.Former(stored)
	m.spawn(func(ctx context.Context) { m.mesh.Summon(ctx, superseded) })
	m.balancer = apilb.Balancer{Backends: m.backends, Inputs: on(m.mesh, m.book, &m.serving)}
	return m.balance(m.config.Balancer())
}

func (m *member) startMesh(former addrbook.NodeInfo) error {
	beacons, err := net.ListenUDP("udp", &net.UDPAddr{Port: wellknown.BeaconPort})
	if err != nil {
		return err
	}
	m.mesh, err = mesh.New(mesh.Options{
		Self: m.self, Book: m.book, Beacons: beacons, BeaconKey: m.trust().BeaconKey,
		Network: &m.host.Network, Evidence: &m.host.Evidence, Serving: &m.serving,
		Expel:      func(reason error) { m.fail(errors.Join(reason, identity.Fence(m.config.DataDir.Node(), reason))) },
		Conditions: m.conditions, Log: m.log,
	})
	if err != nil {
		return err
	}
	if m.arrival.Welcome != nil {
		m.mesh.Suggest(m.arrival.Remote.String())
	}
	if m.front != nil {
		m.front.Handle(link.ALPN, m.mesh.Accept)
		m.spawn(func(ctx context.Context) { m.mesh.SeekOriginal(ctx, former) })
	}
	m.spawn(m.mesh.Run)
	return nil
}

// publish tells the cluster what this node is and where.
func (m *member) publish(context.Context) error {
	c, state := m.config, m.host.Address.Get()
	seeds := c.SeedTargets()
	info := addrbook.NodeInfo{
		Build:     version.This(),
		Address:   state.Addr,
		Second:    state.Second,
		OnVPN:     state.Basis == nodeip.ByVPN,
		Addresses: state.Leading(c.AdvertiseAddress, c.ExternalIPs, addrbook.MaxAddresses),
		External:  c.ExternalIPs[:min(len(c.ExternalIPs), addrbook.MaxAddresses)],
		Seeds:     slices.Clip(seeds[:min(len(seeds), addrbook.MaxSeeds)]),
	}
	if c.IsServer() {
		host, _ := os.Hostname()
		info.Port, info.AdvertisedPort, info.HostName, info.Addons = c.APIPort, c.AdvertisePort, strings.ToLower(host), m.recorded.Get()
	}
	if c.RunsPods() {
		info.Node = &cluster.NodeSpec{
			Arch: runtime.GOARCH, Labels: c.Labels, Taints: c.Taints, InternalNames: c.InternalNames, ExternalNames: c.ExternalNames,
			InCloud: c.InCloud(), ProviderID: c.ProviderID(), Runtimes: slices.Sorted(maps.Keys(m.spec.Host.Runtimes)),
		}
		for _, port := range netmon.Listening(addrbook.MaxListening) {
			if !slices.Contains(wellknown.Own(c.APIPort), port) {
				info.Listening = append(info.Listening, port)
			}
		}
	}
	return m.book.Publish(info)
}

// addressReporter returns a step that shows each move, and what is wrong with the host's network.
func (m *member) addressReporter() func(context.Context) error {
	var last nodeip.Choice
	return func(context.Context) error {
		state := m.host.Address.Get()
		switch {
		case state.Addr == last.Addr:
		case last.Addr.IsValid():
			m.moves.Add(1)
			m.log.Info("moved", "from", last.Addr, "to", state.Addr, "node info", state.Interface, "reason", state.Reason)
			m.console.Done("Moved from %s to %s on %s: %s", last.Addr, state.Addr, state.Interface, state.Reason)
		default:
			m.log.Info("chose an address", "address", state.Addr, "node info", state.Interface, "reason", state.Reason)
			m.console.Done("Address %s on %s: %s", state.Addr, state.Interface, state.Reason)
		}
		last = state.Choice
		if state.Waiting != "" {
			m.conditions.Raise(health.NoAddress, "", state.Waiting)
		} else {
			m.conditions.Clear(health.NoAddress, "")
		}
		m.conditions.Replace(health.RangeOverlap, preflight.Overlaps(m.spec.Settings, m.host.Network.Get()))
		return nil
	}
}

func (m *member) backends() []apilb.Backend {
	backends := []apilb.Backend{{Addr: wellknown.Local(m.config.APIPort), Ready: m.serving.Get(), Local: true, Life: m.life}}
	for _, server := range m.mesh.Servers() {
		backends = append(backends, apilb.Backend{Addr: server.Remote, Ready: server.Serving, Life: server.Life()})
	}
	return backends
}

// balance serves the API at one of the node's fixed addresses.
func (m *member) balance(at netip.AddrPort) error {
	listener, err := net.Listen("tcp", at.String())
	if err == nil {
		m.spawn(func(ctx context.Context) {
			wire.Serve(ctx, listener, func(client net.Conn) { m.balancer.Relay(ctx, client) })
		})
	}
	return err
}
