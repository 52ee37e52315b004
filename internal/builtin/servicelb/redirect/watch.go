package redirect

import (
	"context"
	"slices"

	core "k8s.io/api/core/v1"
	discovery "k8s.io/api/discovery/v1"
	"k8s.io/client-go/kubernetes"

	"rove/internal/base/observe"
	"rove/internal/builtin/servicelb"
	"rove/internal/kube"
	"rove/internal/mesh/addrbook"
)

// Watch calls learn with each change of what is known, until ctx ends. It watches Nodes only while there is a
// LoadBalancer, and endpoints only while one needs that.
func Watch(ctx context.Context, client kubernetes.Interface, book *addrbook.Book, learn func(Known)) {
	services := kube.Watch(ctx, &core.Service{}, client.CoreV1().Services(""), "spec.type!=ClusterIP")
	type needs struct{ nodes, endpoints bool }
	current := func() needs {
		all := services.List()
		isBalancer := func(s *core.Service) bool { return s.Spec.Type == core.ServiceTypeLoadBalancer }
		return needs{slices.ContainsFunc(all, isBalancer), slices.ContainsFunc(all, NeedsHosts)}
	}
	observe.Follow(ctx, current, func(ctx context.Context, n needs) {
		name := book.Own().Name
		inputs := []observe.Source{services, book}
		mayServe := func() bool { return false }
		hosts := func() map[string][]string { return nil }
		if n.nodes {
			own := kube.Watch(ctx, &core.Node{}, client.CoreV1().Nodes(), "metadata.name="+name)
			chosen := kube.Watch(ctx, &core.Node{}, kube.Labelled(client.CoreV1().Nodes(), servicelb.ChosenLabel+"=true"), "")
			inputs = append(inputs, own, chosen)
			mayServe = func() bool {
				return slices.ContainsFunc(own.List(), func(n *core.Node) bool { return servicelb.MayServe(n, len(chosen.List()) > 0) })
			}
		}
		if n.endpoints {
			endpoints := kube.Watch(ctx, &discovery.EndpointSlice{}, client.DiscoveryV1().EndpointSlices(""), "")
			inputs = append(inputs, endpoints)
			hosts = func() map[string][]string { return servicelb.Hosts(endpoints.List()) }
		}
		observe.Loop{Inputs: inputs, Step: func(ctx context.Context) error {
			o := Objects{Node: name, Own: book.Own().Chosen(), MayServe: mayServe(), Services: services.List(), Hosts: hosts()}
			// Otherwise a cache is missing or unfilled, and an address might be given up for nothing.
			if ctx.Err() == nil && current() == n {
				learn(o.Known())
			}
			return nil
		}}.Run(ctx)
	}, services)
}
