package cluster

import (
	"cmp"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Frontend is how people on a LAN reach the cluster. In what a server states, a zero field is left as the cluster has it,
// and a list that is empty but not nil is cleared.
type Frontend struct {
	Name string `json:"name,omitempty"`
	// NamedAt decides which of two clusters keeps a name. It is zero in one that answers for no name.
	NamedAt     time.Time    `json:"namedAt,omitzero"`
	FloatingIPs []LANAddress `json:"floatingIPs,omitzero"`
	Pool        []LANRange   `json:"pool,omitzero"`
	Exposure    Exposure     `json:"exposure,omitzero"`
	// Revision rises with each change.
	Revision uint64 `json:"revision,omitempty"`
}

// DefaultName is a cluster's unless cluster-name says otherwise.
const DefaultName = "rove"

// Scope is a kind of choice among a node's addresses.
type Scope string

// The scopes.
const (
	// AsReleased is that of a cluster from before there was a choice: LoadBalancers answer on the Node's addresses,
	// and NodePorts on all but loopback.
	AsReleased    Scope = ""
	AllAddresses  Scope = "all"
	NodeAddresses Scope = "node"
	InRanges      Scope = "ranges"
)

// Exposure says on which of a node's addresses LoadBalancers and NodePorts answer.
type Exposure struct {
	Scope  Scope          `json:"scope"`
	Ranges []netip.Prefix `json:"ranges,omitempty"`
}

// Admits reports whether LoadBalancers answer at addr, on a node whose Node has these addresses.
func (e Exposure) Admits(addr netip.Addr, own []netip.Addr) bool {
	switch e.Scope {
	case AllAddresses:
		return true
	case InRanges:
		return slices.ContainsFunc(e.Ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
	default:
		return slices.Contains(own, addr)
	}
}

func (e Exposure) String() string { return cmp.Or(Commas(e.Ranges), string(e.Scope)) }

// ForNewCluster fills in what the first server left unsaid.
func (f Frontend) ForNewCluster(now time.Time) Frontend {
	created := Frontend{Exposure: Exposure{Scope: AllAddresses}}.With(f, now)
	created.NamedAt = now.UTC().Truncate(time.Second)
	return created
}

// ForCopy returns that of a cluster which runs beside this one, and so must take none of its addresses, nor its names.
func (f Frontend) ForCopy() Frontend {
	return Frontend{Revision: f.Revision + 1}
}

// IsNamed is false in a copy, and in a cluster that is older than names, until a server states one.
func (f Frontend) IsNamed() bool { return !f.NamedAt.IsZero() }

// With returns the frontend as a server that states these settings leaves it.
func (f Frontend) With(stated Frontend, now time.Time) Frontend {
	next := f
	if stated.Name != "" && (stated.Name != f.ClusterName() || !f.IsNamed()) {
		next.Name = stated.Name
		next.NamedAt = now.UTC().Truncate(time.Second)
	}
	next.FloatingIPs = restated(f.FloatingIPs, stated.FloatingIPs)
	next.Pool = restated(f.Pool, stated.Pool)
	if stated.Exposure.Scope != AsReleased {
		next.Exposure = stated.Exposure
	}
	if !reflect.DeepEqual(next, f) {
		next.Revision++
	}
	return next
}

func restated[T any](current, stated []T) []T {
	if stated == nil {
		return current
	}
	return append([]T(nil), stated...) // which is nil if there are none
}

// Differences describes each stated setting that the cluster has otherwise.
func (f Frontend) Differences(stated Frontend) (differences []string) {
	have, want := f.byName(), f.With(stated, time.Time{}).byName()
	for i, setting := range have {
		if want[i].value != setting.value {
			differences = append(differences, fmt.Sprintf("%s is %s here, but %s in the cluster", setting.name, cmp.Or(want[i].value, "none"), cmp.Or(setting.value, "none")))
		}
	}
	return differences
}

func (f Frontend) byName() []namedValue {
	return []namedValue{
		{"cluster-name", f.ClusterName()},
		{"floating-ip", Commas(f.FloatingIPs)},
		{"load-balancer-pool", Commas(f.Pool)},
		{"service-addresses", f.Exposure.String()},
	}
}

// ClusterName returns the name, or the default.
func (f Frontend) ClusterName() string { return cmp.Or(f.Name, DefaultName) }

// LocalNames returns the cluster's name on a LAN, and one that no other cluster has.
func (f Frontend) LocalNames(id ID) (plain, unique string) {
	return f.ClusterName() + ".local", fmt.Sprintf("%s-%.6s.local", f.ClusterName(), id)
}

// LocalName returns a member's name on a LAN.
func (m Member) LocalName() string {
	label, _, _ := strings.Cut(m.Name, ".")
	return label + ".local"
}

// Floating returns the API's floating addresses on a server with these subnets. See LANAddress.Among.
func (f Frontend) Floating(subnets []netip.Prefix) (addrs []netip.Addr) {
	for _, a := range f.FloatingIPs {
		if addr, fits := a.Among(subnets); fits {
			addrs = append(addrs, addr)
		}
	}
	return addrs
}

// FloatsServices reports whether a Service may have an address of its own. Older clusters ignored loadBalancerIP, and
// would otherwise lose a LoadBalancer's addresses by an upgrade.
func (f Frontend) FloatsServices() bool { return f.Exposure.Scope != AsReleased || len(f.Pool) > 0 }
