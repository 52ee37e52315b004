package builtin

import (
	"context"
	"net/netip"
	"reflect"
	"slices"
	"sync"

	"rove/internal/base/datadir"
	"rove/internal/base/fsutil"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/base/version"
	"rove/internal/base/wellknown"
	"rove/internal/builtin/names"
	"rove/internal/builtin/servicelb/redirect"
	"rove/internal/cluster"
	"rove/internal/host/floatingip"
	"rove/internal/host/nodeip"
	"rove/internal/kube"
	"rove/internal/kube/component"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/floating"
	"rove/internal/mesh/mdns"
)

// maxFloating keeps node info within its bounds.
const maxFloating = 256

// Frontend is a node's part in being found: floating addresses, .local names, and LoadBalancers on all its addresses.
// It goes on while the API is down, by what it last knew.
type Frontend struct {
	Manager
	Node    component.Node
	Book    *addrbook.Book
	Network observe.Reader[nodeip.Snapshot]
	Address observe.Reader[nodeip.State]
	Serving observe.Reader[bool]

	holder    floating.Holder
	redirects redirect.Controller
	services  observe.Value[redirect.Known]
	hosts     observe.Value[[]names.Host]
}

// Prepare has to be called first.
func (f *Frontend) Prepare(socket *floating.Socket) {
	if f.Node.RunsPods() {
		// Without these files, the node waits for the API.
		services, _ := fsutil.Load[redirect.Known](datadir.KnownServices)
		hosts, _ := fsutil.Load[[]names.Host](datadir.KnownIngresses)
		f.services.Set(services)
		f.hosts.Set(hosts)
	}
	wants := observe.View(func() []floating.Want {
		wants, _ := f.floatingFacts().wants()
		return wants
	}, f.inputs()...)
	f.holder = floating.Holder{Self: f.Node.Member.ID(), Wants: wants, Socket: socket, Host: floatingip.Kernel{Ledger: f.Node.DataDir.FloatingIPs()}, Conditions: f.Conditions}
	f.redirects = redirect.Controller{Known: &f.services, Book: f.Book, Addons: f.Addons, Families: f.Node.Settings.Families()}
}

func (f *Frontend) inputs() []observe.Source {
	return []observe.Source{f.Book, f.Network, f.Address, f.Serving, f.Conditions, &f.services}
}

// Holds returns the floating addresses that the node has.
func (f *Frontend) Holds() []netip.Addr { return f.holder.Holds.Get() }

// Hold holds floating addresses until ctx ends, and then hands them over.
func (f *Frontend) Hold(ctx context.Context) { f.holder.Run(ctx) }

// Run answers for names, and tells the cluster of floating addresses, until ctx ends.
func (f *Frontend) Run(ctx context.Context, report func(error)) {
	var wg sync.WaitGroup
	controller := &names.Controller{Facts: f.nameFacts(), Conditions: f.Conditions}
	wg.Go(func() { f.Manager.Run(ctx, Addon{Name: cluster.MDNS, Provide: controller.Run}) })
	observe.Loop{Inputs: append(f.inputs(), &f.holder.Holds, &f.holder.Taken), Step: f.publish, Report: report}.Run(ctx)
	wg.Wait()
}

// Serve is the rest, for a node that runs pods.
func (f *Frontend) Serve(ctx context.Context, client func(context.Context) (*kube.Client, error), report func(error)) {
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { f.redirects.Run(ctx, report) })
	api, err := client(ctx)
	if err != nil {
		return
	}
	wg.Go(func() { redirect.Watch(ctx, api, f.Book, remember(&f.services, datadir.KnownServices)) })
	f.Manager.Run(ctx, Addon{Name: cluster.MDNS, Provide: func(ctx context.Context, _ func(error)) {
		names.WatchIngresses(ctx, api, remember(&f.hosts, datadir.KnownIngresses))
	}})
}

// remember returns what sets a value, and keeps it in a file for the next start.
func remember[T any](value *observe.Value[T], file string) func(T) {
	return func(next T) {
		if !reflect.DeepEqual(next, value.Get()) {
			value.Set(next)
			_ = fsutil.Save(file, next) // the next start then waits for the API
		}
	}
}

func (f *Frontend) lans() []nodeip.LAN {
	lans := f.Network.Get().LANs(f.Address.Get().Chosen())
	return lans[:min(len(lans), addrbook.MaxAddresses)]
}

func (f *Frontend) floatingFacts() floatingFacts {
	_, isBound := f.Node.Bound()
	facts := floatingFacts{frontend: f.Book.Frontend(), services: f.services.Get().Floating}
	if !facts.inUse() {
		return facts
	}
	facts.members, facts.network, facts.lans = f.Book.Entries(), f.Network.Get(), f.lans()
	facts.servesAPI = f.Node.IsServer() && !isBound
	facts.apiReady = f.Serving.Get()
	facts.podsReady = !slices.ContainsFunc(f.Conditions.List(), func(c health.Condition) bool { return c.Code == health.CutOff })
	return facts
}

func (f *Frontend) publish(context.Context) error {
	facts := f.floatingFacts()
	_, problems := facts.wants()
	f.Conditions.Replace(health.NoFloatingLAN, problems)
	holds, taken := f.holder.Holds.Get(), f.holder.Taken.Get()
	return f.Book.PublishFront(addrbook.Front{
		Subnets: nodeip.Subnets(facts.lans), HardwareAddrs: hardwareAddrs(facts.network),
		Holds: holds[:min(len(holds), maxFloating)], Taken: taken[:min(len(taken), maxFloating)],
	})
}

func hardwareAddrs(network nodeip.Snapshot) (addrs []string) {
	for _, iface := range network.Interfaces {
		if !iface.Own() || !iface.Up || len(addrs) == addrbook.MaxAddresses {
			continue
		}
		if addr := (floatingip.Kernel{}).HardwareAddr(iface.Name); addr != "" {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

func (f *Frontend) nameFacts() observe.Reader[names.Facts] {
	plan := f.redirects.Plan()
	return observe.View(func() names.Facts {
		frontend, own := f.Book.Frontend(), f.Book.Own()
		lans := slices.DeleteFunc(f.lans(), func(lan nodeip.LAN) bool {
			return !frontend.IsNamed() || !slices.Contains(f.Node.Settings.Families(), wellknown.FamilyOf(lan.Addr()))
		})
		var members []string
		for _, e := range f.Book.Entries() {
			members = append(members, e.LocalName())
		}
		return names.Facts{
			Node: mdns.Node{
				Cluster: f.Book.Cluster(), ClusterName: frontend.ClusterName(), NamedAt: frontend.NamedAt,
				Name: own.Name, ID: own.ID(), Role: own.Role, Version: version.Rove, Port: own.Port,
			},
			Member: own.Member, Members: members, Frontend: frontend, LANs: lans,
			Hosts: f.hosts.Get(), Services: plan.Get(), Holds: f.Holds(), OtherBalancer: !f.Addons.Get().On(cluster.ServiceLB),
		}
	}, plan, f.Book, f.Network, f.Address, f.Addons, &f.hosts, &f.holder.Holds)
}
