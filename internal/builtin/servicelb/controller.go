package servicelb

import (
	"context"
	"errors"
	"net/netip"
	"reflect"
	"slices"

	core "k8s.io/api/core/v1"
	discovery "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/kube"
	"rove/internal/mesh/addrbook"
)

// chosenLabel, once any Node has it, limits LoadBalancers to those that do. The name is k3s's.
const chosenLabel = "svccontroller.k3s.cattle.io/enablelb"

// Controller keeps Services' status in step. Only one server runs it at a time.
type Controller struct {
	Client   kubernetes.Interface
	Book     *addrbook.Book
	Settings cluster.Settings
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

	var lastNodes []Node
	var failed []string
	observe.Loop{Inputs: []observe.Source{&changed, nodes, c.Book}, Report: report, Step: func(ctx context.Context) (err error) {
		w := World{Services: affected(append(changed.take(), failed...), having), Nodes: candidates(nodes.List(), c.Book.Entries(), c.Settings)}
		if !reflect.DeepEqual(w.Nodes, lastNodes) {
			w.Services = services.List()
		}
		lastNodes = w.Nodes
		var own []*discovery.EndpointSlice
		for _, s := range w.Services {
			own = append(own, slicesOf(kube.Key(s))...)
		}
		w.Hosts = hosts(own)
		failed, err = c.showAll(ctx, w)
		return err
	}}.Run(ctx)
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
	return kube.Event{Kind: kube.CoreKind("Service"), Of: s, Warning: len(o.Addrs) == 0, Reason: o.Reason, Message: o.Message}.Record(ctx, c.Client)
}

func candidates(nodes []*core.Node, entries []addrbook.Entry, settings cluster.Settings) (found []Node) {
	limited := slices.ContainsFunc(nodes, func(n *core.Node) bool { return n.Labels[chosenLabel] == "true" })
	var own []wellknown.Port
	// kube-proxy captures a LoadBalancer's address on every node, and a node is believed about its own.
	inside := settings.Ranges()
	var servers []netip.Prefix
	for _, entry := range entries {
		if entry.IsServer() {
			own = append(own, wellknown.Own(entry.Port)...)
			for _, addr := range entry.Addresses {
				servers = append(servers, wellknown.Single(addr))
			}
		}
	}
	for _, n := range nodes {
		_, excluded := n.Labels[core.LabelNodeExcludeBalancers]
		// A kubelet that restarts after a move is briefly not ready, and its node serves all the while.
		heard := slices.ContainsFunc(n.Status.Conditions, func(c core.NodeCondition) bool { return c.Type == core.NodeReady && c.Status != core.ConditionUnknown })
		i := slices.IndexFunc(entries, func(p addrbook.Entry) bool { return p.Name == n.Name })
		if excluded || !heard || i < 0 || limited && n.Labels[chosenLabel] != "true" {
			continue
		}
		node := Node{Name: n.Name, Needs: slices.Concat(own, entries[i].Listening)}
		barred := inside
		if !entries[i].IsServer() {
			barred = slices.Concat(inside, servers)
		}
		// An external address is often NAT, behind which packets arrive at the internal one.
		for _, kind := range []core.NodeAddressType{core.NodeExternalIP, core.NodeInternalIP} {
			for _, a := range n.Status.Addresses {
				if addr, err := netip.ParseAddr(a.Address); err == nil && a.Type == kind && !slices.ContainsFunc(barred, func(r netip.Prefix) bool { return r.Contains(addr) }) {
					node.Addrs = append(node.Addrs, addr)
				}
			}
		}
		found = append(found, node)
	}
	return found
}

// serviceOf returns the key of a slice's Service.
func serviceOf(slice *discovery.EndpointSlice) string {
	return slice.Namespace + "/" + slice.Labels[discovery.LabelServiceName]
}

func hosts(all []*discovery.EndpointSlice) map[string][]string {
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
