package cluster

import (
	"fmt"
	"maps"
	"slices"
)

// Builtin is a service that rove provides unless it is switched off. The names are k3s's.
type Builtin string

// The built-in services.
const (
	CoreDNS        Builtin = "coredns"
	ServiceLB      Builtin = "servicelb"
	Traefik        Builtin = "traefik"
	LocalStorage   Builtin = "local-storage"
	MetricsServer  Builtin = "metrics-server"
	Runtimes       Builtin = "runtimes"
	NetworkPolicy  Builtin = "network-policy"
	HelmController Builtin = "helm-controller"
	KubeProxy      Builtin = "kube-proxy"
)

// Switches say which built-in services are off. In what a server states, one with no entry is left as it is.
type Switches struct {
	Off map[Builtin]bool `json:"off,omitempty"`
	// Revision rises with each change, so that a node can tell which server's word is the newer.
	Revision uint64 `json:"revision,omitempty"`
}

// On reports whether rove provides the service.
func (s Switches) On(b Builtin) bool { return !s.Off[b] }

// With returns the switches as a server that states these leaves them.
func (s Switches) With(stated Switches) Switches {
	if s.conflicts(stated) == nil {
		return s
	}
	next := Switches{Off: map[Builtin]bool{}, Revision: s.Revision + 1}
	maps.Copy(next.Off, s.Off)
	maps.Copy(next.Off, stated.Off)
	return next
}

func (s Switches) conflicts(stated Switches) (conflicts []string) {
	word := map[bool]string{true: "disabled", false: "enabled"}
	for _, b := range slices.Sorted(maps.Keys(stated.Off)) {
		if stated.Off[b] != s.Off[b] {
			conflicts = append(conflicts, fmt.Sprintf("%s is %s here, but %s in the cluster", b, word[stated.Off[b]], word[s.Off[b]]))
		}
	}
	return conflicts
}
