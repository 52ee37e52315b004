package netpol

import (
	"context"
	"net/netip"
	"reflect"
	"slices"

	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/host/nft"
	"rove/internal/kube"
)

// Runtime is the node's container runtime. The API hears of a pod's address only once its containers have
// started, which may need the network. And after a reboot, the addresses in the API are other pods' by now.
type Runtime interface {
	// Addresses returns those of the pods that run here, by namespace/name.
	Addresses(context.Context) (map[string][]netip.Addr, error)
	// WatchPods calls changed whenever those may have changed, until ctx ends.
	WatchPods(ctx context.Context, changed func())
}

// Enforcer keeps a node's rules in step with the cluster. It does nothing while nothing changes.
type Enforcer struct {
	// Exempt are the addresses of rove's own probe, which are in this node's ranges and are no pod's.
	Exempt   []netip.Addr
	Client   kubernetes.Interface
	Member   cluster.Member
	Settings cluster.Settings
	Runtime  Runtime
	Report   func(error)
	// IPVS is as in World.
	IPVS bool

	applied *loaded
}

// loaded is what the kernel holds.
type loaded struct {
	world World
	table nft.Table
	// deletions is how often someone else had deleted the table before.
	deletions int
}

// Run enforces until ctx ends, and leaves the rules in place. Pods are watched only while there is a policy.
func (e *Enforcer) Run(ctx context.Context) {
	deletions := nft.Deletions(ctx, Table)
	policies := kube.Watch(ctx, &networking.NetworkPolicy{}, e.Client.NetworkingV1().NetworkPolicies(""), "")
	observe.Follow(ctx, func() bool { return len(policies.List()) > 0 }, func(ctx context.Context, some bool) {
		if some {
			e.enforce(ctx, policies, deletions)
		} else {
			step := func(ctx context.Context) error { return e.apply(ctx, World{}, deletions.Get()) }
			observe.Loop{Inputs: []observe.Source{deletions}, Step: step, Report: e.Report}.Run(ctx)
		}
	}, policies)
}

func (e *Enforcer) enforce(ctx context.Context, policies *kube.Cache[*networking.NetworkPolicy], deletions observe.Reader[int]) {
	namespaces := kube.Watch(ctx, &core.Namespace{}, e.Client.CoreV1().Namespaces(), "")
	pods := kube.Watch(ctx, &core.Pod{}, e.Client.CoreV1().Pods(""), "status.phase!=Succeeded,status.phase!=Failed")
	var local observe.Signal
	go e.Runtime.WatchPods(ctx, local.Notify)
	observe.Loop{Inputs: []observe.Source{policies, namespaces, pods, &local, deletions}, Report: e.Report, Step: func(ctx context.Context) error {
		sandboxes, err := e.Runtime.Addresses(ctx)
		if err != nil {
			return err
		}
		return e.apply(ctx, e.world(policies.List(), namespaces.List(), pods.List(), sandboxes), deletions.Get())
	}}.Run(ctx)
}

// apply compiles only a world that has changed, and loads only a table that has.
func (e *Enforcer) apply(ctx context.Context, w World, deletions int) error {
	intact := e.applied != nil && e.applied.deletions == deletions
	if intact && reflect.DeepEqual(w, e.applied.world) {
		return nil
	}
	table := Compile(w)
	if !intact || !reflect.DeepEqual(table, e.applied.table) {
		e.applied = nil
		if err := table.Apply(ctx); err != nil {
			return err
		}
	}
	e.applied = &loaded{w, table, deletions}
	return nil
}

func (e *Enforcer) world(policies []*networking.NetworkPolicy, namespaces []*core.Namespace, pods []*core.Pod, sandboxes map[string][]netip.Addr) World {
	w := World{Policies: policies, Namespaces: map[string]labels.Set{}, Fixtures: Fixtures(e.Settings), IPVS: e.IPVS}
	if e.Settings.Backend != cluster.NoBackend {
		w.Ranges = e.Member.PodRanges
	}
	if len(e.Exempt) > 0 {
		w.Pods = append(w.Pods, Pod{Addrs: e.Exempt, Local: true}) // in no namespace, so that nothing selects it
	}
	for _, namespace := range namespaces {
		w.Namespaces[namespace.Name] = namespace.Labels
	}
	for _, object := range pods {
		if object.Spec.HostNetwork {
			continue
		}
		pod := Pod{Namespace: object.Namespace, Labels: object.Labels, Local: object.Spec.NodeName == e.Member.Name}
		for _, container := range slices.Concat(object.Spec.InitContainers, object.Spec.Containers) {
			pod.Ports = append(pod.Ports, container.Ports...)
		}
		for _, ip := range object.Status.PodIPs {
			if addr, err := netip.ParseAddr(ip.IP); err == nil && addr.Zone() == "" {
				pod.Addrs = append(pod.Addrs, addr)
			}
		}
		if pod.Local {
			pod.Addrs = sandboxes[kube.Key(object)]
		}
		w.Pods = append(w.Pods, pod)
	}
	return w
}

// Fixtures returns cluster DNS and the API, with the ports that they have in other clusters.
func Fixtures(settings cluster.Settings) []Fixture {
	service := kube.DNS(settings)
	dns := Fixture{Pod{Namespace: meta.NamespaceSystem, Labels: service.Labels, Addrs: service.Addresses}, wellknown.DNSPort}
	for _, port := range service.Ports {
		dns.Ports = append(dns.Ports, core.ContainerPort{Name: port.Name, Protocol: port.Protocol, ContainerPort: port.Port})
	}
	api := Fixture{Pod{Addrs: []netip.Addr{settings.APIService()}}, wellknown.BalancerPort}
	for _, port := range []int32{443, wellknown.DefaultAPIPort} {
		api.Ports = append(api.Ports, core.ContainerPort{Protocol: core.ProtocolTCP, ContainerPort: port})
	}
	return []Fixture{dns, api}
}
