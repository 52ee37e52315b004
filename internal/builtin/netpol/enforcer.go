package netpol

import (
	"context"
	"net/netip"
	"slices"
	"time"

	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"

	"rove/internal/base/observe"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/kube"
)

const (
	// startingPoll is how often the runtime is asked for the address of a pod that has none yet. The API hears
	// of it only once the pod's containers have started, which may need the network.
	startingPoll = 200 * time.Millisecond
	// refresh is how soon rules that someone has flushed are back.
	refresh = 30 * time.Second
)

// Enforcer keeps a node's rules in step with the cluster.
type Enforcer struct {
	Client   kubernetes.Interface
	Member   cluster.Member
	Settings cluster.Settings
	// Sandboxes returns the addresses of the pods that run here, by namespace/name. After a reboot, those in
	// the API are other pods' by now.
	Sandboxes func(context.Context) (map[string][]netip.Addr, error)
	Report    func(error)

	applied string
	at      time.Time
}

// Run enforces until ctx ends, and leaves the rules in place. Pods are watched only while there is a policy.
func (e *Enforcer) Run(ctx context.Context) {
	policies := kube.Watch(ctx, &networking.NetworkPolicy{}, e.Client.NetworkingV1().NetworkPolicies(""), "")
	observe.Follow(ctx, func() bool { return len(policies.List()) > 0 }, func(ctx context.Context, some bool) {
		if some {
			e.enforce(ctx, policies)
		} else {
			observe.Loop{Step: func(ctx context.Context) error { return e.apply(ctx, World{}) }, Report: e.Report}.Run(ctx)
		}
	}, policies)
}

func (e *Enforcer) enforce(ctx context.Context, policies *kube.Cache[*networking.NetworkPolicy]) {
	namespaces := kube.Watch(ctx, &core.Namespace{}, e.Client.CoreV1().Namespaces(), "")
	pods := kube.Watch(ctx, &core.Pod{}, e.Client.CoreV1().Pods(""), "status.phase!=Succeeded,status.phase!=Failed")
	var again observe.Signal
	timer := time.AfterFunc(refresh, again.Notify)
	defer timer.Stop()
	observe.Loop{Inputs: []observe.Source{policies, namespaces, pods, &again}, Every: refresh, Report: e.Report, Step: func(ctx context.Context) error {
		sandboxes, err := e.Sandboxes(ctx)
		if err != nil {
			return err
		}
		w := e.world(policies.List(), namespaces.List(), pods.List(), sandboxes)
		if slices.ContainsFunc(w.Pods, func(p Pod) bool { return p.Local && len(p.Addrs) == 0 }) {
			timer.Reset(startingPoll)
		}
		return e.apply(ctx, w)
	}}.Run(ctx)
}

func (e *Enforcer) apply(ctx context.Context, w World) error {
	table := Compile(w)
	script := table.String()
	if script == e.applied && time.Since(e.at) < refresh {
		return nil
	}
	e.applied = ""
	if err := table.Apply(ctx); err != nil {
		return err
	}
	e.applied = script
	e.at = time.Now()
	return nil
}

func (e *Enforcer) world(policies []*networking.NetworkPolicy, namespaces []*core.Namespace, pods []*core.Pod, sandboxes map[string][]netip.Addr) World {
	w := World{Policies: policies, Namespaces: map[string]labels.Set{}, Fixtures: Fixtures(e.Settings)}
	if e.Settings.Backend != cluster.NoBackend {
		w.Ranges = e.Member.PodRanges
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
