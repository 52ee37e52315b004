package servicelb

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	core "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"rove/internal/base/observe"
	"rove/internal/kube"
)

// stakes returns what ties a Service's outcome to others: its ports, and its own key. A Service that has
// none, as most do, is of no concern.
func stakes(s *core.Service) (all []string) {
	// The condition is also on one that was rove's, and has addresses to give back.
	if ours(s) || apimeta.FindStatusCondition(s.Status.Conditions, served) != nil {
		all = append(all, kube.Key(s))
	}
	if ours(s) && s.Spec.LoadBalancerIP != "" {
		all = append(all, "loadBalancerIP") // one stake for all, since an address can be written in many ways
	}
	for _, p := range s.Spec.Ports {
		if ours(s) {
			all = append(all, fmt.Sprint(p.Protocol, ":", p.Port))
		}
		if p.NodePort != 0 {
			all = append(all, fmt.Sprint(p.Protocol, ":", p.NodePort))
		}
	}
	return all
}

// affected returns the Services that have one of these stakes, and those that share one with them in turn, by key.
// Assign gives them the same outcomes as it would among all.
func affected(changed []string, having func(stake string) []*core.Service) (services []*core.Service) {
	found := map[string]*core.Service{}
	visited := map[string]bool{}
	for queue := slices.Clone(changed); len(queue) > 0; queue = queue[1:] {
		stake := queue[0]
		if visited[stake] {
			continue
		}
		visited[stake] = true
		for _, s := range having(stake) {
			if key := kube.Key(s); found[key] == nil {
				found[key] = s
				queue = append(queue, stakes(s)...)
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		services = append(services, found[key])
	}
	return services
}

// backlog holds the stakes that have changed, and notifies when it gets more.
type backlog struct {
	observe.Signal
	mu     sync.Mutex
	stakes []string
}

func (b *backlog) add(stakes ...string) {
	if len(stakes) == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stakes = append(b.stakes, stakes...)
	b.Notify()
}

func (b *backlog) take() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.stakes
	b.stakes = nil
	return taken
}
