package podnet

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/mesh"
	"rove/internal/mesh/addrbook"
)

// Trial keeps trying VXLAN to each other node, and publishes those that it does not reach. Such pairs use WireGuard.
type Trial struct {
	Network *Controller
	Mesh    *mesh.Mesh

	began   time.Time
	changed observe.Signal

	mu       sync.Mutex
	verdicts verdicts
	// ids are those of the peers on trial, by the hardware addresses of their devices.
	ids map[string]identity.ID
}

// Run tries, and answers other nodes' tries, until ctx ends.
func (t *Trial) Run(ctx context.Context, report func(error)) {
	c := t.Network
	// It does not wait to be wired: what fails may be WireGuard, which only a try makes needless.
	if !c.Book.Own().Network.HasWireGuard() || observe.Until(ctx, c.tried.Get, &c.tried) != nil {
		return
	}
	tries, err := openTries()
	if err != nil {
		report(err)
		return
	}
	defer tries.close()
	t.resume()
	go tries.serve(ctx, t.answered)

	var subjects observe.Value[[]subject]
	go observe.Loop{Inputs: []observe.Source{t.Mesh, c.Book}, Step: func(context.Context) error {
		subjects.Set(t.subjects())
		return nil
	}}.Run(ctx)
	alarm := time.AfterFunc(time.Hour, t.changed.Notify)
	defer alarm.Stop()
	observe.Loop{Inputs: []observe.Source{&subjects, &t.changed}, Report: report, Step: func(ctx context.Context) error {
		now := time.Now()
		due, next := t.due(now, subjects.Get())
		alarm.Reset(next.Sub(now))
		return errors.Join(tries.ask(ctx, due, now.Sub(t.began)), t.publish())
	}}.Run(ctx)
}

// resume starts from the verdicts of the node's last start.
func (t *Trial) resume() {
	book := t.Network.Book
	own := book.Own().Network
	t.mu.Lock()
	defer t.mu.Unlock()
	t.began = time.Now()
	t.verdicts.apart = map[identity.ID]bool{}
	for _, peer := range book.Peers() {
		if id := peer.ID(); own.IsApartFrom(id) {
			t.verdicts.apart[id] = true
		}
	}
}

// subjects returns the peers that are up, and would answer.
func (t *Trial) subjects() (subjects []subject) {
	present := t.Mesh.Present()
	own := present[0]
	if wellknown.IsNodeLocal(own.Address) {
		return nil
	}
	entries := map[identity.ID]addrbook.Entry{}
	for _, e := range present[1:] {
		entries[e.ID()] = e
	}
	slow := t.Mesh.Slow()
	c := t.Network
	for _, site := range NewPlan(c.Settings, present, c.Network.Get(), 0).Others {
		if e := entries[site.ID]; e.Network.Answers {
			subjects = append(subjects, subject{site, pairing{own.Address, site.Address, own.Network.Outside, e.Network.Outside}, slow || e.Probe.Slow})
		}
	}
	return subjects
}

func (t *Trial) due(now time.Time, subjects []subject) (_ []subject, next time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	due, next := t.verdicts.due(now, subjects)
	if len(t.ids) > 2*len(subjects) || t.ids == nil {
		t.ids = map[string]identity.ID{}
	}
	for _, s := range due {
		t.ids[string(s.MAC(wellknown.VXLAN))] = s.ID
	}
	return due, next
}

func (t *Trial) answered(mac string, sent time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	id := t.ids[mac]
	wasApart := t.verdicts.apart[id]
	t.verdicts.answered(time.Now(), id, t.began.Add(sent))
	if wasApart {
		t.changed.Notify()
	}
}

func (t *Trial) publish() error {
	c := t.Network
	own := c.Book.Own()
	t.mu.Lock()
	maps.DeleteFunc(t.verdicts.apart, func(id identity.ID, _ bool) bool {
		peer, member := c.Book.Peer(id)
		return !member || c.Settings.Between(own.Network.Choice, peer.Network.Choice) != cluster.VXLAN
	})
	apart := slices.Sorted(maps.Keys(t.verdicts.apart))
	t.mu.Unlock()
	return c.Book.PublishNetwork(func(n *addrbook.PodNetwork) {
		n.Answers = true
		n.Apart, n.ApartFromAll = apart, false
		if len(apart) > addrbook.MaxApart {
			n.Apart, n.ApartFromAll = nil, true
		}
	})
}

// RoundTrip returns that of VXLAN to a peer, or zero if that is not known.
func (t *Trial) RoundTrip(id identity.ID) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.verdicts.records[id]; r != nil {
		return r.roundTrip
	}
	return 0
}
