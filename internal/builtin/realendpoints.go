package builtin

import (
	"cmp"
	"context"
	"net/netip"
	"path"
	"slices"
	"sync"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/dns"
	"rove/internal/builtin/manifests"
	"rove/internal/cluster"
	"rove/internal/kube"
	"rove/internal/mesh/addrbook"
)

// realEndpoints runs DNS as pods, and has the kubernetes Service follow the servers.
func (c ClusterWide) realEndpoints() Addon {
	objects := manifests.Own("coredns", map[string]string{
		"IMAGE":    path.Join(cmp.Or(c.Node.SystemRegistry, manifests.DefaultRegistry), dns.Image),
		"COREFILE": dns.PodCorefile(c.Node.Settings.Domain),
		"SHARED":   datadir.PodDNS,
	})
	pods := Addon{Name: cluster.CoreDNS, Withdraw: c.remover(objects), Provide: func(ctx context.Context, _ func(error)) { c.install(ctx, objects) }}
	return Addon{Name: cluster.RealEndpoints, Withdraw: pods.Withdraw, Provide: func(ctx context.Context, report func(error)) {
		var wg sync.WaitGroup
		wg.Go(func() { Manager{Addons: c.Enabled, Conditions: c.Conditions}.Run(ctx, pods) })
		c.followServers(ctx, report)
		wg.Wait()
	}}
}

func (c ClusterWide) followServers(ctx context.Context, report func(error)) {
	want := func() kube.APIEndpoints {
		return apiEndpoints(c.servingServers(), c.Node.Settings.Primary(), c.Node.APIPort)
	}
	observe.Reconciler[kube.APIEndpoints]{
		// A server that has not yet heard of the setting may put the node-local address back.
		Want: observe.View(want, c.Mesh, c.Mesh.Book), Resync: 15 * time.Second, Report: report,
		Apply: func(ctx context.Context, endpoints kube.APIEndpoints) error {
			if len(endpoints.Addresses) == 0 { // as in the middle of a move
				return nil
			}
			ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			return endpoints.Apply(ctx, c.Client)
		},
	}.Run(ctx)
}

// servingServers includes this one, since it leads.
func (c ClusterWide) servingServers() []addrbook.Entry {
	serving := []cluster.Member{c.Node.Member}
	for _, server := range c.Mesh.Servers() {
		if server.Serving {
			serving = append(serving, server.Peer.Member)
		}
	}
	return slices.DeleteFunc(c.Mesh.Book.Entries(), func(e addrbook.Entry) bool {
		return !slices.ContainsFunc(serving, func(m cluster.Member) bool { return m.ID() == e.ID() })
	})
}

// apiEndpoints leaves out the servers on another port, since an EndpointSlice has one for all its addresses.
func apiEndpoints(servers []addrbook.Entry, family wellknown.Family, port uint16) kube.APIEndpoints {
	var addrs []netip.Addr
	for _, server := range servers {
		if server.Port == port && server.Address.IsGlobalUnicast() && family.Has(server.Address) {
			addrs = append(addrs, server.Address)
		}
	}
	slices.SortFunc(addrs, netip.Addr.Compare)
	return kube.APIEndpoints{Addresses: slices.Compact(addrs), Port: int32(port)}
}
