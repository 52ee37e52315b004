package podnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"rove/internal/base/datadir"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/netmon"
)

// Guard keeps the cluster's ranges ahead of other routing tables until ctx ends, and shows whatever else on the host
// takes the pod network's place.
func (c *Controller) Guard(ctx context.Context, report func(error)) {
	if c.Settings.Backend == cluster.NoBackend {
		return
	}
	var changed observe.Signal
	if err := netmon.Watch(ctx, &changed); err != nil {
		report(err)
		return
	}
	observe.Loop{Inputs: []observe.Source{&changed, c.Book}, Every: 5 * time.Second, Step: c.guard, Report: report}.Run(ctx)
}

func (c *Controller) guard(context.Context) error {
	configs := map[string]string{}
	for _, path := range rivalConfigs(datadir.CNIConfig) {
		configs[path] = path + " would give pods another network than rove's"
	}
	c.Conditions.Replace(health.OtherCNI, configs)

	plan := c.planOn(c.Network.Get())
	foremost, rulesErr := plan.applyIPRules()
	routes, err := plan.foreignRoutes()
	if err != nil {
		return errors.Join(rulesErr, err)
	}
	conflicts := plan.conflicts(routes)
	if !foremost {
		for _, pods := range plan.podRanges() {
			if table, diverted := divertedTo(pods); diverted {
				conflicts["ip rule"] = fmt.Sprintf("a routing rule with no room ahead of it sends the pods of %s to table %d", pods, table)
			}
		}
	}
	c.Conditions.Replace(health.RouteConflict, conflicts)
	return rulesErr
}

// foreignRoute is a route of the main table that rove did not make.
type foreignRoute struct {
	to netip.Prefix
	// device is empty for a route that leads nowhere, or several ways.
	device string
}

// foreignRoutes returns those that lead into the cluster's pod ranges.
func (p Plan) foreignRoutes() (foreign []foreignRoute, err error) {
	d, err := findDevices()
	if err != nil {
		return nil, err
	}
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, err
	}
	for _, r := range routes {
		route := foreignRoute{to: destination(r)}
		if d.own(r) || !p.inPodRange(route.to) {
			continue
		}
		if iface, err := net.InterfaceByIndex(r.LinkIndex); err == nil {
			route.device = iface.Name
		}
		foreign = append(foreign, route)
	}
	return foreign, nil
}

// conflicts returns a message, by destination, for each route that keeps the host from some node's pods.
func (p Plan) conflicts(routes []foreignRoute) map[string]string {
	messages := map[string]string{}
	all := p.podRanges()
	for _, r := range routes {
		i := slices.IndexFunc(all, func(pods netip.Prefix) bool { return within(r.to, pods) || p.Yields && r.to.Overlaps(pods) })
		// Add-ons route single pods.
		if i < 0 || r.to.IsSingleIP() {
			continue
		}
		name := r.to.String()
		if r.device != "" {
			name += " on " + r.device
		}
		messages[r.to.String()] = fmt.Sprintf("this host's route to %s hides the pods of %s", name, all[i])
	}
	return messages
}

// divertedTo asks the kernel which table routes to these pods, and reports whether that is someone else's.
func divertedTo(pods netip.Prefix) (table int, diverted bool) {
	routes, err := netlink.RouteGet(wellknown.Nth(pods, 2).AsSlice())
	if err != nil || len(routes) == 0 {
		return 0, false
	}
	table = routes[0].Table
	return table, !slices.Contains([]int{unix.RT_TABLE_MAIN, unix.RT_TABLE_LOCAL, yieldTable}, table)
}

// standBy readies the host for a move that rove will not see: pods work as before, but a LAN inside the pod range
// would win. It does nothing where yielding would cut pods off.
func (c *Controller) standBy() error {
	if c.Settings.Backend == cluster.NoBackend || !c.Wired.Get() {
		return nil
	}
	plan := c.planOn(c.Network.Get())
	plan.Yields = true
	foremost, rulesErr := plan.applyIPRules()
	routes, routesErr := plan.foreignRoutes()
	if err := errors.Join(rulesErr, routesErr); err != nil || !foremost || len(plan.conflicts(routes)) > 0 {
		return err
	}
	return plan.applyRoutes()
}
