package servicelb

import (
	"context"
	"errors"
	"reflect"

	core "k8s.io/api/core/v1"
	discovery "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/kube"
	"rove/internal/mesh/addrbook"
)

// Controller keeps Services' status in step. Only one server runs it at a time.
type Controller struct {
	Client   kubernetes.Interface
	Book     *addrbook.Book
	Settings cluster.Settings
	// Present returns the members that are up.
	Present observe.Reader[[]addrbook.Entry]
}

// Run reconciles until ctx ends. Unless the nodes change, it looks only at the Services that a change affects.
func (c Controller) Run(ctx context.Context, report func(error)) {
	services := kube.Watch(ctx, &core.Service{}, c.Client.CoreV1().Services(""), "")
	nodes := kube.Watch(ctx, &core.Node{}, c.Client.CoreV1().Nodes(), "")
	endpoints := kube.Watch(ctx, &discovery.EndpointSlice{}, c.Client.DiscoveryV1().EndpointSlices(""), "")
	having := services.Index("stakes", stakes)
	slicesOf := endpoints.Index("service", func(e *discovery.EndpointSlice) []string { return []string{serviceOf(e)} })
	var changed backlog
	services.OnChange(func(s *core.Service) { changed.add(stakes(s)...) })
	endpoints.OnChange(func(e *discovery.EndpointSlice) { changed.add(serviceOf(e)) })

	var last World
	var failed []string
	observe.Loop{Inputs: []observe.Source{&changed, nodes, c.Book, c.Present}, Report: report, Step: func(ctx context.Context) (err error) {
		w := c.world(nodes.List())
		unchanged := reflect.DeepEqual(w, last)
		last = w
		w.Services = affected(append(changed.take(), failed...), having)
		// With a pool, any LoadBalancer may have the address that another wants.
		if !unchanged || w.Floating.HasPool && len(w.Services) > 0 {
			w.Services = services.List()
		}
		var own []*discovery.EndpointSlice
		for _, s := range w.Services {
			own = append(own, slicesOf(kube.Key(s))...)
		}
		w.Hosts = Hosts(own)
		failed, err = c.showAll(ctx, w)
		return err
	}}.Run(ctx)
}

// world returns all but the Services.
func (c Controller) world(nodes []*core.Node) World {
	settings, entries := c.Settings, c.Book.Entries()
	settings.Addons = c.Book.Addons()
	settings.Frontend = c.Book.Frontend()
	return World{Nodes: candidates(nodes, entries, settings), Floating: floatingOf(settings.Frontend, entries, c.Present.Get())}
}

// showAll writes each Service's outcome, and returns the keys of those for which that failed.
func (c Controller) showAll(ctx context.Context, w World) (failed []string, err error) {
	outcomes := w.Assign()
	for _, s := range w.Services {
		if showErr := c.show(ctx, s, outcomes[kube.Key(s)]); showErr != nil {
			failed = append(failed, kube.Key(s))
			err = errors.Join(err, showErr)
		}
	}
	return failed, err
}

// Withdraw takes back the addresses that rove gave.
func (c Controller) Withdraw(ctx context.Context) error {
	list, err := c.Client.CoreV1().Services("").List(ctx, meta.ListOptions{})
	for i := range list.Items {
		err = errors.Join(err, c.show(ctx, &list.Items[i], Outcome{}))
	}
	return err
}

// show writes an outcome into a Service. The zero one is for a Service that is not rove's, or no longer.
func (c Controller) show(ctx context.Context, old *core.Service, o Outcome) error {
	s := old.DeepCopy()
	news := false
	if o.Reason == "" {
		if !apimeta.RemoveStatusCondition(&s.Status.Conditions, served) {
			return nil
		}
	} else {
		status := map[bool]meta.ConditionStatus{true: meta.ConditionTrue, false: meta.ConditionFalse}[len(o.Addrs) > 0]
		news = apimeta.SetStatusCondition(&s.Status.Conditions, meta.Condition{Type: served, Status: status, Reason: o.Reason, Message: o.Message})
	}
	if len(o.Floating) == 0 {
		apimeta.RemoveStatusCondition(&s.Status.Conditions, floats)
	} else {
		apimeta.SetStatusCondition(&s.Status.Conditions, meta.Condition{Type: floats, Status: meta.ConditionTrue, Reason: "Assigned", Message: cluster.Commas(o.Floating)})
	}
	s.Status.LoadBalancer.Ingress = nil
	for _, addr := range o.Addrs {
		s.Status.LoadBalancer.Ingress = append(s.Status.LoadBalancer.Ingress, core.LoadBalancerIngress{IP: addr.String(), IPMode: new(core.LoadBalancerIPModeVIP)})
	}
	if equality.Semantic.DeepEqual(s.Status, old.Status) {
		return nil
	}
	if _, err := c.Client.CoreV1().Services(s.Namespace).UpdateStatus(ctx, s, meta.UpdateOptions{}); err != nil || !news {
		return kube.IgnoreAbsent(err)
	}
	return kube.Event{Kind: kube.CoreKind("Service"), Of: s, Warning: len(o.Addrs) == 0 && o.Reason != noHolder, Reason: o.Reason, Message: o.Message}.Record(ctx, c.Client)
}

// serviceOf returns the key of a slice's Service.
func serviceOf(slice *discovery.EndpointSlice) string {
	return slice.Namespace + "/" + slice.Labels[discovery.LabelServiceName]
}

// Hosts returns, by Service, the nodes on which it has a ready endpoint.
func Hosts(all []*discovery.EndpointSlice) map[string][]string {
	byService := map[string][]string{}
	for _, slice := range all {
		key := serviceOf(slice)
		for _, e := range slice.Endpoints {
			if e.NodeName != nil && (e.Conditions.Ready == nil || *e.Conditions.Ready) {
				byService[key] = append(byService[key], *e.NodeName)
			}
		}
	}
	return byService
}
