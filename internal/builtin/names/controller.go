package names

import (
	"context"
	"net"
	"slices"
	"sync"
	"time"

	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/host/nodeip"
	"rove/internal/mesh/mdns"
)

const (
	// A server looks for other clusters this often, and listens for this long.
	surveyEvery = 30 * time.Second
	surveyFor   = 700 * time.Millisecond
)

// Controller answers for a node's names, and on a server looks out for another cluster with the same name.
type Controller struct {
	// Facts lack the rivals.
	Facts      observe.Reader[Facts]
	Conditions *health.Conditions

	rivals observe.Value[[]mdns.Sighting]
}

// Run runs until ctx ends.
func (c *Controller) Run(ctx context.Context, report func(error)) {
	var wg sync.WaitGroup
	if c.Facts.Get().Member.IsServer() {
		_ = c.survey(ctx, c.lookout()) // before the first answer, which might be for another's name
		wg.Go(func() {
			observe.Reconciler[lookout]{Want: observe.View(c.lookout, c.Facts), Apply: c.survey, Resync: surveyEvery}.Run(ctx)
		})
	}
	var responder mdns.Responder
	answers := observe.View(func() []mdns.Answer { return c.facts().Answers() }, c.Facts, &c.rivals)
	observe.Reconciler[[]mdns.Answer]{Want: answers, Resync: surveyEvery, Report: report, Apply: func(_ context.Context, answers []mdns.Answer) error {
		return responder.Apply(answers)
	}}.Run(ctx)
	_ = responder.Apply(nil)
	wg.Wait()
	c.Conditions.Replace(health.NameConflict, nil)
}

func (c *Controller) facts() Facts {
	f := c.Facts.Get()
	f.Rivals = c.rivals.Get()
	return f
}

// lookout is what a survey depends on.
type lookout struct {
	node mdns.Node
	lans []nodeip.LAN
}

func (c *Controller) lookout() lookout {
	f := c.Facts.Get()
	return lookout{f.Node, f.LANs}
}

func (c *Controller) survey(ctx context.Context, l lookout) error {
	var ifaces []net.Interface
	for _, lan := range l.lans {
		if iface, err := net.InterfaceByName(lan.Interface); err == nil {
			ifaces = append(ifaces, *iface)
		}
	}
	var seen []mdns.Sighting
	if len(ifaces) > 0 {
		seen, _ = mdns.Survey(ctx, ifaces, surveyFor) // a LAN without multicast has no rival either
	}
	c.rivals.Set(slices.DeleteFunc(seen, func(s mdns.Sighting) bool {
		return s.Cluster == l.node.Cluster || s.ClusterName != l.node.ClusterName || s.Role != cluster.Server
	}))
	c.Conditions.Replace(health.NameConflict, c.facts().Conflicts())
	return nil
}
