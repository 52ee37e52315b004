// Package advertise tells the cluster what this node is and where, by keeping its node info current.
package advertise

import (
	"context"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/config"
	"rove/internal/host/netmon"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/addrbook"
)

// rescan is how soon a port that a program of the host's has opened is advertised.
const rescan = 15 * time.Second

// Publisher publishes this node's info in its address book, from where links spread it.
type Publisher struct {
	Config  config.Config
	Book    *addrbook.Book
	Address observe.Reader[nodeip.State]
	// Addons are the cluster's, as this server has them. They are published only while some member cannot take them
	// from the cluster state.
	Addons observe.Reader[cluster.Addons]
	// Runtimes are the RuntimeClasses that the node can run.
	Runtimes []string
	Capacity cluster.Capacity
}

// inputs are what node info follows from, but for the host's name and ports, whose changes nothing announces.
type inputs struct {
	address nodeip.State
	addons  cluster.Addons
}

func (p Publisher) inputs() inputs {
	in := inputs{address: p.Address.Get()}
	if p.Config.IsServer() && !p.Book.AllKeepState() {
		in.addons = p.Addons.Get()
	}
	return in
}

// Run publishes each change until ctx ends.
func (p Publisher) Run(ctx context.Context, report func(error)) {
	observe.Reconciler[inputs]{Want: observe.View(p.inputs, p.Address, p.Addons, p.Book), Apply: p.publish, Resync: rescan, Report: report}.Run(ctx)
}

// Publish publishes the node as it is now.
func (p Publisher) Publish(ctx context.Context) error { return p.publish(ctx, p.inputs()) }

func (p Publisher) publish(_ context.Context, in inputs) error {
	host, _ := os.Hostname()
	var listening []wellknown.Port
	if p.Config.RunsPods() {
		listening = netmon.Listening(addrbook.MaxListening)
	}
	return p.Book.Publish(p.describe(in, host, listening))
}

func (p Publisher) describe(in inputs, host string, listening []wellknown.Port) addrbook.NodeInfo {
	c, state := p.Config, in.address
	info := addrbook.NodeInfo{
		Build:     version.This(),
		Address:   state.Addr,
		Second:    state.Second,
		OnVPN:     state.Basis == nodeip.ByVPN,
		Addresses: state.Leading(c.AdvertiseAddress, c.ExternalIPs, addrbook.MaxAddresses),
		External:  atMost(addrbook.MaxAddresses, c.ExternalIPs),
		Seeds:     atMost(addrbook.MaxSeeds, c.SeedTargets()),
	}
	if c.IsServer() {
		info.Port = c.APIPort
		info.AdvertisedPort = c.AdvertisePort
		info.HostName = strings.ToLower(host)
		info.Addons = in.addons
	}
	if c.RunsPods() {
		info.IPVS = c.ProxyMode() == "ipvs"
		info.Node = &cluster.NodeSpec{
			Arch: runtime.GOARCH, Labels: c.Labels, Taints: c.Taints, InternalNames: c.InternalNames, ExternalNames: c.ExternalNames,
			InCloud: c.InCloud(), ProviderID: c.ProviderID(), Runtimes: p.Runtimes, Capacity: p.Capacity,
		}
	}
	for _, port := range listening {
		if !slices.Contains(wellknown.Own(c.APIPort), port) {
			info.Listening = append(info.Listening, port)
		}
	}
	return info
}

// PodNetwork publishes the cluster's backend as the one that this node has taken up, and where servers see the node.
func PodNetwork(book *addrbook.Book, outside netip.Addr, known bool) error {
	choice := book.Backend()
	return book.PublishNetwork(func(n *addrbook.PodNetwork) {
		n.Choice = choice
		if known {
			n.Outside = outside
		}
	})
}

func atMost[T any](limit int, items []T) []T { return slices.Clip(items[:min(len(items), limit)]) }

// NewestAddons returns which add-ons are disabled. A server goes by what it has recorded, unless it has heard of a later change.
func NewestAddons(book *addrbook.Book, recorded cluster.Addons) cluster.Addons {
	heard := book.Addons()
	if book.Own().IsServer() && recorded.Revision >= heard.Revision {
		return recorded
	}
	return heard
}
