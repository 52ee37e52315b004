package cluster

import (
	"fmt"
	"maps"
	"slices"
)

// Addon is a service that rove provides unless it is switched off. The names are k3s's.
type Addon string

// The built-in services.
const (
	CoreDNS        Addon = "coredns"
	ServiceLB      Addon = "servicelb"
	Traefik        Addon = "traefik"
	LocalStorage   Addon = "local-storage"
	MetricsServer  Addon = "metrics-server"
	Runtimes       Addon = "runtimes"
	NetworkPolicy  Addon = "network-policy"
	HelmController Addon = "helm-controller"
	KubeProxy      Addon = "kube-proxy"
	MDNS           Addon = "mdns"

	// These are off until a server switches them on.

	EmbeddedRegistry Addon = "embedded-registry"
	TraefikChart     Addon = "traefik-chart"
	// RealEndpoints has DNS run as pods, and the kubernetes Service list the servers, in place of the node-local address.
	RealEndpoints Addon = "real-endpoints"
)

// Addons say which built-in services are off. In what a server states, one with no entry is left as it is.
type Addons struct {
	Off map[Addon]bool `json:"off,omitempty"`
	// Revision rises with each change, so that a node can tell which server's word is the newer.
	Revision uint64 `json:"revision,omitempty"`
}

// On reports whether rove provides the service.
func (s Addons) On(b Addon) bool {
	if off, stated := s.Off[b]; stated {
		return !off
	}
	return b != EmbeddedRegistry && b != TraefikChart && b != RealEndpoints
}

// NodeDNS reports whether each node runs CoreDNS for its own pods.
func (s Addons) NodeDNS() bool { return s.On(CoreDNS) && !s.On(RealEndpoints) }

// PodDNS reports whether rove runs CoreDNS as pods.
func (s Addons) PodDNS() bool { return s.On(CoreDNS) && s.On(RealEndpoints) }

// With returns the add-ons as a server that states these leaves them.
func (s Addons) With(stated Addons) Addons {
	if s.conflicts(stated) == nil {
		return s
	}
	next := Addons{Off: map[Addon]bool{}, Revision: s.Revision + 1}
	maps.Copy(next.Off, s.Off)
	maps.Copy(next.Off, stated.Off)
	return next
}

func (s Addons) conflicts(stated Addons) (conflicts []string) {
	word := map[bool]string{true: "disabled", false: "enabled"}
	for _, b := range slices.Sorted(maps.Keys(stated.Off)) {
		if stated.On(b) != s.On(b) {
			conflicts = append(conflicts, fmt.Sprintf("%s is %s here, but %s in the cluster", b, word[!stated.On(b)], word[!s.On(b)]))
		}
	}
	return conflicts
}
