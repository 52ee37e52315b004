package cluster

import "slices"

// Capability is something that a build of rove can do and an earlier one cannot. Nodes state theirs in node info, which
// every link starts with, and in a join. Capabilities cross the wire, so they never change.
type Capability string

// KeepsState means that a node takes add-ons and removals from the cluster state, and knows members by number.
const KeepsState Capability = "cluster-state"

// KeepsHistory means that a server's etcd meets another's only if neither disk has gone back in time.
const KeepsHistory Capability = "etcd-history"

// ResumesTunnels means that a connection to a node's kubelet can go on over its next link.
const ResumesTunnels Capability = "resumable-tunnel"

// HasWireGuard means that a node can use the backend WireGuard, and follows a change of backend.
const HasWireGuard Capability = "wireguard"

// KeepsGrants means that a server keeps the roster's grants, and refuses the certificates that were revoked.
const KeepsGrants Capability = "grants"

// RedirectsLoadBalancers means that a node answers for a LoadBalancer on addresses that the Service's status does not list.
const RedirectsLoadBalancers Capability = "load-balancer-redirect"

// TakesUpgrades means that a node has a part in rove upgrade.
const TakesUpgrades Capability = "upgrade"

// SharesImages means that a node keeps the cluster's images, and passes on their blobs.
const SharesImages Capability = "images"

// TakesPromotion means that an agent can become a server in place.
const TakesPromotion Capability = "promotion"

// SizesPodRanges means that a server keeps node-cidr-mask-size, and gives nodes ranges of that size.
const SizesPodRanges Capability = "node-range-size"

// SparesCRDs means that a server which installs Traefik's chart leaves the CRDs that exist as they are.
const SparesCRDs Capability = "traefik-chart"

// Capabilities may include some that this build does not know.
type Capabilities []Capability

// OwnCapabilities returns this build's.
func OwnCapabilities() Capabilities {
	return Capabilities{
		KeepsState, KeepsHistory, ResumesTunnels, HasWireGuard, KeepsGrants, RedirectsLoadBalancers,
		TakesUpgrades, SharesImages, TakesPromotion, SizesPodRanges, SparesCRDs,
	}
}

// Has reports whether c is among them.
func (cs Capabilities) Has(c Capability) bool { return slices.Contains(cs, c) }
