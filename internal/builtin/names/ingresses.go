package names

import (
	"context"
	"net/netip"
	"slices"
	"strings"

	networking "k8s.io/api/networking/v1"
	"k8s.io/client-go/kubernetes"

	"rove/internal/base/observe"
	"rove/internal/kube"
)

// WatchIngresses calls learn with the hosts that end in .local whenever an Ingress changes, until ctx ends.
func WatchIngresses(ctx context.Context, client kubernetes.Interface, learn func([]Host)) {
	ingresses := kube.Watch(ctx, &networking.Ingress{}, client.NetworkingV1().Ingresses(""), "")
	observe.Loop{Inputs: []observe.Source{ingresses}, Step: func(ctx context.Context) error {
		if ctx.Err() == nil { // otherwise the cache may be unfilled
			learn(hostsOf(ingresses.List()))
		}
		return nil
	}}.Run(ctx)
}

func hostsOf(ingresses []*networking.Ingress) (hosts []Host) {
	for _, ingress := range ingresses {
		var addrs []netip.Addr
		for _, shown := range ingress.Status.LoadBalancer.Ingress {
			if addr, err := netip.ParseAddr(shown.IP); err == nil {
				addrs = append(addrs, addr)
			}
		}
		for _, rule := range ingress.Spec.Rules {
			isNew := !slices.ContainsFunc(hosts, func(h Host) bool { return h.Name == rule.Host })
			if isNew && strings.HasSuffix(rule.Host, ".local") && !strings.HasPrefix(rule.Host, "*") {
				hosts = append(hosts, Host{rule.Host, addrs})
			}
		}
	}
	return hosts
}
