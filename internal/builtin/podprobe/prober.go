// Package podprobe finds out whether pods work on this node, by doing from the pod bridge what they do, and which of the
// cluster's nodes are cut off. It needs no API server.
package podprobe

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/builtin/podprobe/blame"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/host/nodeip"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
)

const (
	// patience is how long one try may take.
	patience = 2 * time.Second
	// slowPatience is that for a try that crosses a slow uplink.
	slowPatience = 12 * time.Second
	// haste is that for a try within the node that someone waits for. A start is as long as the last such try that fails.
	haste = 500 * time.Millisecond
)

// pods is what a Prober asks of Pods.
type pods interface {
	// answersAt returns where other nodes' probes are answered, if anywhere.
	answersAt() ([]netip.Addr, error)
	// plug puts the pods on the bridge, unless they are there.
	plug() error
	unplug()
	// tryNode returns what a pod lacks on this node itself.
	tryNode(_ context.Context, _ cluster.Addons, patience time.Duration) error
	// reaches reports whether every one of a probe's addresses answers before the context ends.
	reaches(context.Context, []netip.Addr) bool
}

// Prober probes now and then, and at once after a change. It publishes in node info the failures that last.
type Prober struct {
	Settings cluster.Settings
	Pods     pods
	Mesh     *mesh.Mesh
	Addons   observe.Reader[cluster.Addons]
	Network  observe.Reader[nodeip.Snapshot]
	// Wired is whether the host has the pod network.
	Wired observe.Reader[bool]
	// Starting reports whether one of the node's components has yet to be started.
	Starting   func() bool
	Verdicts   observe.Reader[blame.Verdicts]
	Conditions *health.Conditions

	// due changes when a round is due although nothing else has.
	due      observe.Value[time.Time]
	findings findings
}

// situation is what calls for a new round when it changes.
type situation struct {
	sample []peer
	// untold means that no server has yet said who is present, so the sample says nothing.
	untold bool
	nat    netip.Addr
	slow   bool
	host   nodeip.Snapshot
	addons cluster.Addons
	due    time.Time
}

// Run probes until ctx ends.
func (p *Prober) Run(ctx context.Context, report func(error)) {
	addrs, err := p.Pods.answersAt()
	report(err)
	if addrs == nil || observe.Until(ctx, p.Wired.Get, p.Wired) != nil {
		return
	}
	defer p.Pods.unplug()
	timer := time.AfterFunc(idlePause, p.hurry)
	defer timer.Stop()
	observe.Reconciler[situation]{
		Want:   observe.View(p.situation, p.Mesh, p.Mesh.Book, p.Network, p.Addons, &p.due),
		Report: report,
		Apply: func(ctx context.Context, s situation) error {
			defer func() { timer.Reset(p.findings.pause()) }()
			return p.round(ctx, s, addrs)
		},
	}.Run(ctx)
}

func (p *Prober) hurry() { p.due.Set(time.Now()) }

func (p *Prober) situation() situation {
	return situation{
		untold: p.Mesh.AwaitsTurn(), sample: sampleOf(p.Mesh.Present()), nat: p.nat(), slow: p.Mesh.Slow(),
		host: p.Network.Get(), addons: p.Addons.Get(), due: p.due.Get(),
	}
}

// nat returns the address that NAT hides this node behind, if pods' traffic has to cross it unprepared.
func (p *Prober) nat() netip.Addr {
	own := p.Mesh.Book.Own()
	outside, known := p.Mesh.NAT()
	switch {
	case p.crossesNAT(own):
		return netip.Addr{}
	case !known:
		return own.Probe.NAT
	case own.OnVPN, p.Settings.ViaExternal == cluster.Yes && slices.Contains(own.External, outside):
		return netip.Addr{}
	}
	return outside
}

// crossesNAT reports whether this node and every other would turn to WireGuard.
func (p *Prober) crossesNAT(own addrbook.Entry) bool {
	return !slices.ContainsFunc(p.Mesh.Book.Entries(), func(e addrbook.Entry) bool {
		return e.Node != nil && (!e.Network.HasWireGuard() || p.Settings.Between(own.Network.Choice, e.Network.Choice) == cluster.HostGW)
	})
}

func (p *Prober) round(ctx context.Context, s situation, addrs []netip.Addr) error {
	if err := p.Pods.plug(); err != nil {
		return err
	}
	// What is presumed of a new peer should not wait for a try to fail.
	if err := p.publish(s, addrs); err != nil {
		return err
	}
	result := outcome{began: time.Now(), starting: p.Starting(), untold: s.untold}
	var wg sync.WaitGroup
	if !result.starting {
		wg.Go(func() { result.fault = p.Pods.tryNode(ctx, s.addons, patience) })
	}
	result.reached = p.tryPeers(ctx, s.sample, len(s.sample))
	wg.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	result.ended = time.Now()
	p.findings.note(s.sample, result)
	p.Conditions.Reporter(health.PodNetwork, "")(p.findings.fault())
	// A peer that failed may be known by now to be off.
	return p.publish(p.situation(), addrs)
}

func (p *Prober) publish(s situation, addrs []netip.Addr) error {
	p.findings.follow(s.sample, s.nat)
	probe := p.findings.report(s.sample)
	probe.Addrs = addrs
	probe.NAT = s.nat
	probe.Slow = s.slow
	return p.Mesh.Book.PublishProbe(probe)
}

// tryPeers tries all at once, and returns those that it has reached as soon as they are enough.
func (p *Prober) tryPeers(ctx context.Context, peers []peer, enough int) map[identity.ID]bool {
	limit := patience
	if p.Mesh.Slow() || slices.ContainsFunc(peers, func(p peer) bool { return p.slow }) {
		limit = slowPatience
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	reached := map[identity.ID]bool{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for _, peer := range peers {
		wg.Go(func() {
			if !p.Pods.reaches(ctx, peer.addrs) {
				return
			}
			mu.Lock()
			defer mu.Unlock()
			reached[peer.id] = true
			if len(reached) == enough {
				cancel()
			}
		})
	}
	wg.Wait()
	return reached
}

// Try returns why a pod would not work right now, which a condition says only once it has lasted.
func (p *Prober) Try(ctx context.Context) error {
	err := p.Pods.tryNode(ctx, p.Addons.Get(), haste)
	if addrs, _ := p.Pods.answersAt(); err == nil && addrs != nil {
		err = p.tryCluster(ctx)
	}
	if err != nil {
		p.hurry()
	}
	return err
}

func (p *Prober) tryCluster(ctx context.Context) error {
	if p.Mesh.AwaitsTurn() {
		return errors.New("waiting for a server to say where the other nodes are")
	}
	present := p.Mesh.Present()
	present[0].Probe.NAT = p.nat() // which may not be published yet
	witnesses := witnessesOf(present, p.Verdicts.Get())
	if len(witnesses) == 0 || len(p.tryPeers(ctx, witnesses, 1)) > 0 {
		return nil
	}
	var names []string
	for _, w := range witnesses {
		names = append(names, w.name)
	}
	return fmt.Errorf("waiting for pods to reach those on %s", strings.Join(names, ", "))
}
