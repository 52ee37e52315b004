package config

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"rove/internal/base/wellknown"
	"rove/internal/cluster"
)

// kubeadmServices is kubeadm's default serviceSubnet.
var kubeadmServices = netip.MustParsePrefix("10.96.0.0/12")

// NewCluster returns the complete settings of a cluster that this node would create.
func (c Config) NewCluster() cluster.Settings {
	return c.Cluster.OrServices(c.DefaultServices).WithDefaults()
}

// onlyJoins reports whether this server would never create a cluster.
func (c Config) onlyJoins() bool {
	return len(c.Servers) > 0 && !c.ClusterInit && c.BootstrapExpect == 0 && !c.DatastoreEndpoint.IsSet()
}

// takeKubeadmDefaults is for a new cluster only. The node states nothing by it, so a cluster that exists keeps its ranges.
func (r *Resolved) takeKubeadmDefaults() {
	ranges := r.NewCluster().ServiceRanges
	i := slices.IndexFunc(ranges, func(services netip.Prefix) bool { return services.Addr().Is4() })
	if len(r.Cluster.ServiceRanges) > 0 || i < 0 {
		return
	}
	ranges[i] = kubeadmServices
	if r.Cluster.OrServices(ranges).WithDefaults().Validate() != nil {
		r.notef("kubeadm's default serviceSubnet, %s, does not fit the other settings, so a new cluster gets %s", kubeadmServices, cluster.Commas(r.NewCluster().ServiceRanges))
		return
	}
	r.DefaultServices = ranges
}

// showDerivedDefaults corrects the defaults that follow from other settings.
func (r *Resolved) showDerivedDefaults() {
	s := r.NewCluster()
	derived := map[string][]string{
		clusterCIDR: cluster.Strings(s.PodRanges), serviceCIDR: cluster.Strings(s.ServiceRanges), "cluster-dns": cluster.Strings(s.DNS),
	}
	for i, o := range r.Origins {
		if values := derived[o.Setting.Name]; values != nil && o.From == FromDefault {
			r.Origins[i].Values = values
		}
	}
}

// endpoint is kubeadm's controlPlaneEndpoint, and where it was given.
type endpoint struct {
	Seed
	from string
}

// noteEndpointPort says so if kubeconfigs will lack the endpoint's port.
func (r *Resolved) noteEndpointPort(e endpoint) {
	shown := cmp.Or(r.AdvertisePort, r.APIPort, wellknown.DefaultAPIPort)
	if e.Port != 0 && e.Port != shown {
		r.notef("%s: of controlPlaneEndpoint, only the host is kept, and port %d is dropped: for a kubeconfig that names it, run rove kubeconfig --server %s", e.from, e.Port, e.at(e.Port))
	}
}

func (r *Resolved) notef(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}
