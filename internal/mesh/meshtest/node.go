package meshtest

import (
	"context"
	"errors"
	"log/slog"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/token"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/clusterstate"
	"rove/internal/mesh/join"
	"rove/internal/mesh/link"
	"rove/internal/mesh/portmux"
)

// port is every server's.
const port = 6443

// disk is what outlasts a node's process. Nothing in it is changed in place, so assignment copies it.
type disk struct {
	name  string
	role  cluster.Role
	seeds []string
	// secret is the token to join with.
	secret string

	self identity.Self
	// membership is nil until the node has joined.
	membership *cluster.Membership
	book       addrbook.Stored
	// fence is why the cluster is done with this disk, if it is.
	fence error
}

// machine is a host with a disk.
type machine struct {
	host *host
	// store is nil if the nodes have joined already, and only link.
	store *datastore
	log   *slog.Logger

	mu   sync.Mutex
	disk disk
	// node is the latest process, which may have ended.
	node *node
}

func (m *machine) read() disk {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.disk
}

func (m *machine) write(edit func(*disk)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	edit(&m.disk)
}

// node is one run of rove on a machine, cut down to what concerns the mesh.
type node struct {
	machine    *machine
	life       context.Context
	end        context.CancelCauseFunc
	workers    sync.WaitGroup
	conditions health.Conditions
	mux        portmux.Mux
	// mesh is nil until the node has joined.
	mesh atomic.Pointer[mesh.Mesh]
}

var errStopped = errors.New("stopped")

func (m *machine) start(ctx context.Context) {
	m.stop()
	n := &node{machine: m}
	n.life, n.end = context.WithCancelCause(ctx)
	m.node = n
	if fence := m.read().fence; fence != nil {
		n.end(fence)
		return
	}
	m.write(func(d *disk) { d.self.Lineage = d.self.Lineage.Next() })
	began := time.Now()
	n.workers.Go(func() {
		n.end(n.run())
		m.write(func(d *disk) { d.self.Lineage.Ran += time.Since(began) })
	})
}

func (m *machine) stop() {
	if m.node != nil {
		m.node.end(errStopped)
		m.node.workers.Wait()
	}
}

func (n *node) spawn(work func(context.Context)) { n.workers.Go(func() { work(n.life) }) }

// follow runs step now, and whenever an input changes.
func (n *node) follow(step func() error, inputs ...observe.Source) {
	n.spawn(observe.Loop{Inputs: inputs, Step: func(context.Context) error { return step() }}.Run)
}

func (n *node) run() error {
	m := n.machine
	gate, err := join.NewGate(m.read().self.Key, m.log)
	if err != nil {
		return err
	}
	if m.read().role == cluster.Server {
		listener := m.host.listen(port)
		n.mux.Handle(join.ALPN, gate.Serve)
		n.spawn(func(ctx context.Context) { n.mux.Serve(ctx, listener) })
	}
	if m.read().membership == nil {
		if err := n.enrol(); err != nil {
			return err
		}
	}
	links, err := n.connect()
	if err != nil {
		return err
	}
	if m.read().role == cluster.Server && m.store != nil {
		gate.Open(admitter{*m.read().membership, m.store})
		n.followDatastore(links.Book)
	}
	n.mesh.Store(links)
	links.Run(n.life)
	return nil
}

// enrol joins through the seeds or, with none, as a server that shares the datastore does.
func (n *node) enrol() error {
	m, d := n.machine, n.machine.read()
	if len(d.seeds) == 0 {
		welcome, err := admitter{store: m.store}.Admit(n.life, cluster.Applicant{Key: d.self.Key.PublicKey(), Name: d.name, Role: d.role})
		if err == nil {
			m.write(func(d *disk) { d.membership = &welcome.Membership })
		}
		return err
	}
	defer n.conditions.Clear(health.Joining, "")
	result, err := join.Search{
		Applicant: join.Applicant{Key: d.self.Key, Name: d.name, Role: d.role, TokenKey: token.Derive(d.secret), Transport: m.host},
		Targets:   func() []string { return d.seeds },
		Waiting:   func(why string) { n.conditions.Raise(health.Joining, "", why) },
	}.Run(n.life)
	if err == nil {
		m.write(func(d *disk) { d.membership = &result.Welcome.Membership })
	}
	return err
}

func (n *node) connect() (*mesh.Mesh, error) {
	m, d := n.machine, n.machine.read()
	book, err := addrbook.New(d.self, *d.membership, d.book)
	if err != nil {
		return nil, err
	}
	former := book.Own().NodeInfo
	if err := n.publish(book); err != nil {
		return nil, err
	}
	n.follow(func() error { return n.publish(book) }, &m.host.snapshot)
	n.follow(func() error {
		m.write(func(d *disk) { d.book = book.Stored() })
		return nil
	}, book)

	links, err := mesh.New(mesh.Options{
		Self: d.self, Book: book, Beacons: m.host.listenForBeacons(), BeaconKey: d.membership.Trust.BeaconKey,
		Network: &m.host.snapshot, Transport: m.host, Evidence: &observe.Value[[]netip.Addr]{}, Serving: &observe.Value[bool]{},
		Expel: n.expel, Conditions: &n.conditions, Log: m.log,
	})
	if err != nil {
		return nil, err
	}
	if d.role == cluster.Server {
		n.mux.Handle(link.ALPN, links.Accept)
		n.spawn(func(ctx context.Context) { links.SeekOriginal(ctx, former) })
	}
	n.spawn(func(ctx context.Context) { links.Summon(ctx, book.Former(d.book)) })
	return links, nil
}

func (n *node) publish(book *addrbook.Book) error {
	d, addr := n.machine.read(), n.machine.host.address()
	info := addrbook.NodeInfo{Address: addr, Addresses: []netip.Addr{addr}, Seeds: d.seeds}
	if d.role == cluster.Server {
		info.Port = port
	}
	return book.Publish(info)
}

func (n *node) expel(reason error) {
	n.machine.write(func(d *disk) { d.fence = reason })
	n.end(reason)
}

func (n *node) followDatastore(book *addrbook.Book) {
	store := n.machine.store
	keeper := clusterstate.Keeper{Book: book, Record: &store.record, Roster: &store.roster, State: &store.state, Dismiss: store.dismiss}
	keeper.Learn()
	n.follow(func() error { return keeper.Write(n.life) }, keeper.Inputs()...)
}
