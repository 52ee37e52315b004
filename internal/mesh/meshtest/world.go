package meshtest

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/netip"
	"strconv"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
)

// world is one scenario's machines, and what they share.
type world struct {
	ctx     context.Context
	log     *slog.Logger
	network *network
	store   *datastore

	machines map[string]*machine
	// order has the machines' names, the oldest first.
	order      []string
	partitions int

	disks      map[string]disk
	datastores map[string]documents
}

func newWorld(t *testing.T, record cluster.Record, log *slog.Logger) *world {
	w := &world{
		ctx: t.Context(), log: log, network: newNetwork(), store: &datastore{},
		machines: map[string]*machine{}, disks: map[string]disk{}, datastores: map[string]documents{},
	}
	w.store.record.Set(record)
	return w
}

func (w *world) close() {
	for _, m := range w.machines {
		m.stop()
	}
	pass(time.Minute) // for calls and handshakes to time out
}

// command is one of a scenario's. Its methods end the test if it is malformed.
type command struct {
	t *testing.T
	*datadriven.TestData
}

func (c command) word(i int) string {
	if i >= len(c.CmdArgs) {
		c.Fatalf(c.t, "%s needs more arguments", c.Cmd)
	}
	return c.CmdArgs[i].Key
}

func (c command) option(key string) (value string) {
	c.MaybeScanArgs(c.t, key, &value)
	return value
}

func (c command) address(text string) netip.Addr {
	addr, err := netip.ParseAddr(text)
	c.check(err)
	return addr
}

func (c command) check(err error) {
	if err != nil {
		c.Fatalf(c.t, "%v", err)
	}
}

// named returns what the command's argument i names.
func named[T any](c command, i int, among map[string]T) T {
	found, ok := among[c.word(i)]
	if !ok {
		c.Fatalf(c.t, "there is no %s", c.word(i))
	}
	return found
}

// listed returns the machines that the command's arguments name.
func (w *world) listed(c command) (machines []*machine) {
	for i := range c.CmdArgs {
		machines = append(machines, named(c, i, w.machines))
	}
	return machines
}

// meshOf returns the mesh of the machine that the first argument names.
func (w *world) meshOf(c command) *mesh.Mesh {
	links := named(c, 0, w.machines).node.mesh.Load()
	if links == nil {
		c.Fatalf(c.t, "%s has not joined", c.word(0))
	}
	return links
}

func (w *world) do(c command) string {
	switch c.Cmd {
	case "server":
		w.boot(c, newDisk(c, cluster.Server, serverSecret))
	case "agent":
		w.boot(c, newDisk(c, cluster.Agent, agentSecret))
	case "clone":
		w.boot(c, named(c, 2, w.disks))
	case "stop":
		for _, m := range w.listed(c) {
			m.stop()
		}
	case "start":
		for _, m := range w.listed(c) {
			m.start(w.ctx)
		}
	case "move":
		for i, m := range w.listed(c) {
			m.host.renumber(c.address(c.option(c.word(i))))
		}
	case "dns":
		for _, arg := range c.CmdArgs {
			addr := c.address(c.option(arg.Key))
			w.network.change(func() { w.network.names[arg.Key] = addr })
		}
	case "partition":
		w.partitions++
		for _, m := range w.listed(c) {
			w.network.change(func() { m.host.side = w.partitions })
		}
	case "heal":
		for _, m := range w.machines {
			w.network.change(func() { m.host.side = 0 })
		}
	case "hint":
		found, err := w.meshOf(c).Hint(named(c, 0, w.machines).node.life, []string{withPort(c.word(1))})
		if err != nil {
			return firstLine(err)
		}
		return "found " + found
	case "remove":
		for _, m := range w.listed(c) {
			c.check(w.store.dismiss(w.ctx, m.read().self.Key.ID()))
		}
	case "churn":
		count, err := strconv.Atoi(c.word(0))
		c.check(err)
		c.check(w.store.churn(w.ctx, count))
	case "disable", "enable":
		c.check(w.store.setAddon(w.ctx, cluster.Addon(c.word(0)), c.Cmd == "disable"))
	case "copy-disk":
		w.disks[c.word(1)] = named(c, 0, w.machines).read()
	case "revert-disk":
		m, old := named(c, 0, w.machines), named(c, 1, w.disks)
		m.stop()
		m.write(func(d *disk) { *d = old })
	case "copy-datastore":
		w.datastores[c.word(0)] = w.store.copy()
	case "revert-datastore":
		w.store.revert(named(c, 0, w.datastores))
	case "after":
		d, err := time.ParseDuration(c.word(0))
		c.check(err)
		pass(d)
		return lines(w.order, func(name string) string { return name + ": " + w.machines[name].node.describe() })
	case "conditions":
		return describeConditions(named(c, 0, w.machines).node)
	case "peers":
		return describePeers(w.meshOf(c))
	case "disabled":
		return describeDisabled(w.meshOf(c).Book.Addons())
	case "roster":
		return describeRoster(w.store.roster.Get())
	default:
		c.Fatalf(c.t, "there is no command %s", c.Cmd)
	}
	return ""
}

func newDisk(c command, role cluster.Role, secret string) disk {
	d := disk{name: c.word(0), role: role, secret: cmp.Or(c.option("token"), secret), self: identity.Self{Key: identity.NewKey()}}
	if via := c.option("via"); via != "" {
		d.seeds = []string{withPort(via)}
	}
	return d
}

func withPort(host string) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func (w *world) boot(c command, d disk) {
	name := c.word(0)
	if w.machines[name] != nil {
		c.Fatalf(c.t, "there is a machine %s already", name)
	}
	m := &machine{host: w.network.plug(c.address(c.word(1))), store: w.store, log: w.log.With("machine", name), disk: d}
	w.machines[name] = m
	w.order = append(w.order, name)
	m.start(w.ctx)
}
