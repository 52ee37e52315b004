package cluster

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"rove/internal/network"
)

// nodeRangeBits is the size of each node's share of the pod range.
const nodeRangeBits = 24

// Settings are the choices that every node shares. Ranges are lists with one entry per address family.
// In what a node states, a zero field means "as the cluster has it".
type Settings struct {
	PodRanges     []netip.Prefix `json:"podRanges,omitempty"`
	ServiceRanges []netip.Prefix `json:"serviceRanges,omitempty"`
	DNS           []netip.Addr   `json:"dns,omitempty"`
	Domain        string         `json:"domain,omitempty"`
	NodePorts     string         `json:"nodePorts,omitempty"`
}

// WithDefaults fills in what a founder left unsaid.
func (s Settings) WithDefaults() Settings {
	if len(s.PodRanges) == 0 {
		s.PodRanges = []netip.Prefix{netip.MustParsePrefix("10.42.0.0/16")}
	}
	if len(s.ServiceRanges) == 0 {
		s.ServiceRanges = []netip.Prefix{netip.MustParsePrefix("10.43.0.0/16")}
	}
	if len(s.DNS) == 0 {
		s.DNS = []netip.Addr{network.Nth(s.ServiceRange(), 10)}
	}
	if s.Domain == "" {
		s.Domain = "cluster.local"
	}
	if s.NodePorts == "" {
		s.NodePorts = "30000-32767"
	}
	return s
}

// PodRange is the primary range of pods' addresses.
func (s Settings) PodRange() netip.Prefix { return s.PodRanges[0] }

// ServiceRange is the primary range of Services' addresses.
func (s Settings) ServiceRange() netip.Prefix { return s.ServiceRanges[0] }

// APIService is the address of the kubernetes Service.
func (s Settings) APIService() netip.Addr { return network.Nth(s.ServiceRange(), 1) }

// Validate reports why no cluster could be founded on complete settings.
func (s Settings) Validate() error {
	var faults []error
	pods, services, dns := s.PodRange(), s.ServiceRange(), s.DNS[0]
	if pods.Bits() > nodeRangeBits {
		faults = append(faults, fmt.Errorf("cluster-cidr %s is smaller than the /%d that each node takes", pods, nodeRangeBits))
	}
	if pods.Overlaps(services) {
		faults = append(faults, fmt.Errorf("cluster-cidr %s overlaps service-cidr %s", pods, services))
	}
	if pods.Contains(network.NodeLocal) || services.Contains(network.NodeLocal) {
		faults = append(faults, fmt.Errorf("cluster-cidr and service-cidr must not hold %s, which rove uses on every node", network.NodeLocal))
	}
	if !services.Contains(dns) || !services.Contains(dns.Next()) || dns == services.Addr() || dns == s.APIService() {
		faults = append(faults, fmt.Errorf("cluster-dns %s is not a free address in service-cidr %s", dns, services))
	}
	return errors.Join(faults...)
}

// Agrees returns a refusal that names each setting in which stated contradicts the cluster, or nil.
func (s Settings) Agrees(stated Settings) error {
	var conflicts []string
	theirs := stated.byName()
	for i, ours := range s.byName() {
		if value := theirs[i].value; value != "" && value != ours.value {
			conflicts = append(conflicts, fmt.Sprintf("%s is %s here, but %s in the cluster", ours.name, value, ours.value))
		}
	}
	if conflicts == nil {
		return nil
	}
	return Refuse(Conflict, "%s", strings.Join(conflicts, "; "))
}

type namedValue struct{ name, value string }

func (s Settings) byName() []namedValue {
	return []namedValue{
		{"cluster-cidr", Commas(s.PodRanges)},
		{"service-cidr", Commas(s.ServiceRanges)},
		{"cluster-dns", Commas(s.DNS)},
		{"cluster-domain", s.Domain},
		{"service-node-port-range", s.NodePorts},
	}
}

// Strings returns each item's text.
func Strings[T fmt.Stringer](items []T) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.String()
	}
	return texts
}

// Commas writes a list as a flag takes it.
func Commas[T fmt.Stringer](items []T) string { return strings.Join(Strings(items), ",") }
