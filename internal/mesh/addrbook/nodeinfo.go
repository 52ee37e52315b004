// Package addrbook remembers where the members of a cluster were last seen. It needs no quorum: each
// member signs what it says of itself, so anyone may pass that on.
package addrbook

import (
	"encoding/json"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strconv"

	"rove/internal/base/version"
	"rove/internal/base/wellknown"
	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/pki"
	"rove/internal/host/nodeip"
)

// NodeInfo is what a node says of itself.
type NodeInfo struct {
	// Serial orders a node's node infos.
	Serial       uint64               `json:"serial"`
	Boot         identity.Boot        `json:"boot"`
	Build        version.Build        `json:"build,omitzero"`
	Capabilities cluster.Capabilities `json:"capabilities,omitempty"`

	// Address is the node's chosen address.
	Address netip.Addr `json:"address,omitzero"`
	// Second is its address in another family.
	Second netip.Addr `json:"second,omitzero"`
	// OnVPN means that those two are on a VPN.
	OnVPN bool `json:"onVPN,omitempty"`
	// Addresses are all that may lead to it, the best first.
	Addresses []netip.Addr `json:"addresses,omitempty"`
	External  []netip.Addr `json:"external,omitempty"`
	// Port is where a server takes links.
	Port uint16 `json:"port,omitempty"`
	// AdvertisedPort, if set, leads there too, on the first of Addresses.
	AdvertisedPort uint16   `json:"advertisedPort,omitempty"`
	HostName       string   `json:"hostName,omitempty"`
	Seeds          []string `json:"seeds,omitempty"`

	// Listening are the ports that the host's other programs need, which no LoadBalancer may take.
	Listening []wellknown.Port `json:"listening,omitempty"`
	// Addons are the cluster's. A server gives them only for the sake of members without cluster.KeepsState.
	Addons cluster.Addons `json:"switches,omitzero"`
	// Node is nil for a server that runs no pods.
	Node *cluster.NodeSpec `json:"node,omitempty"`
	// Probe is the book's to fill in; see PublishProbe.
	Probe Probe `json:"probe,omitzero"`
	// So is Network; see PublishNetwork.
	Network PodNetwork `json:"podNetwork,omitzero"`
	// And Front; see PublishFront.
	Front Front `json:"front,omitzero"`
	// IPVS is kube-proxy's mode, in which a node cannot redirect LoadBalancers.
	IPVS bool `json:"ipvs,omitempty"`
}

// Bounds on node info, so that no member can keep the others busy dialling.
const (
	MaxAddresses     = 16
	MaxSeeds         = 32
	MaxListening     = 128
	maxNodeInfoBytes = 32 << 10
)

// Signed is node info as it travels.
type Signed struct {
	MembershipCert cluster.MembershipCert `json:"statement"`
	NodeInfo       []byte                 `json:"card"`
	Signature      []byte                 `json:"signature"`
}

// Entry is node info whose signatures were checked.
type Entry struct {
	cluster.Claim
	NodeInfo
	Signed Signed
}

const nodeInfoPurpose = "card v1"

func sign(info NodeInfo, cert cluster.MembershipCert, key identity.Key) (Signed, error) {
	text, err := json.Marshal(info)
	return Signed{MembershipCert: cert, NodeInfo: text, Signature: key.SignFor(nodeInfoPurpose, text)}, err
}

// Open returns what the node info says, if a member of ca's cluster said it.
func (s Signed) Open(ca pki.Certificate) (Entry, error) {
	claim, err := s.MembershipCert.Open(ca)
	if err != nil {
		return Entry{}, err
	}
	if !claim.Key.Verify(nodeInfoPurpose, s.NodeInfo, s.Signature) {
		return Entry{}, errors.New("the node info is not signed by its node")
	}
	entry := Entry{Claim: claim, Signed: s}
	if err := json.Unmarshal(s.NodeInfo, &entry.NodeInfo); err != nil {
		return Entry{}, err
	}
	if len(s.NodeInfo) > maxNodeInfoBytes || len(entry.Addresses) > MaxAddresses || len(entry.External) > MaxAddresses || len(entry.Seeds) > MaxSeeds ||
		len(entry.Front.Subnets) > MaxAddresses {
		return Entry{}, errors.New("the node info is too large")
	}
	// A certificate would turn ::ffff:10.43.0.1 into 10.43.0.1, after it had passed for another address.
	if slices.ContainsFunc(slices.Concat(entry.Addresses, entry.External, entry.Chosen(), []netip.Addr{entry.Network.Outside}), func(a netip.Addr) bool { return a.Is4In6() || a.Zone() != "" }) {
		return Entry{}, errors.New("the node info has an address in disguise")
	}
	return entry, nil
}

// Chosen returns the node's address in each family, the primary one first.
func (c NodeInfo) Chosen() []netip.Addr { return nodeip.Valid(c.Address, c.Second) }

// Shortest reports whether no other way to the node could be shorter than through addr.
func (c NodeInfo) Shortest(addr netip.Addr) bool {
	overVPN := func(a netip.Addr) bool { return c.OnVPN && slices.Contains(c.Chosen(), a) }
	return !overVPN(addr) || !slices.ContainsFunc(c.Addresses, func(a netip.Addr) bool { return !overVPN(a) })
}

// Answers reports whether at is the server's own, rather than a load balancer's or a virtual address.
func (c NodeInfo) Answers(at netip.AddrPort) bool { return slices.Contains(c.Direct(), at.String()) }

// Direct returns a server's own addresses with its port.
func (c NodeInfo) Direct() (targets []string) {
	if c.AdvertisedPort != 0 && len(c.Addresses) > 0 {
		targets = append(targets, netip.AddrPortFrom(c.Addresses[0], c.AdvertisedPort).String())
	}
	for _, addr := range c.Addresses {
		targets = append(targets, netip.AddrPortFrom(addr, c.Port).String())
	}
	return targets
}

// Named returns the host:port pairs by which a server may be found in DNS.
func (p Entry) Named() (targets []string) {
	for _, name := range slices.Compact([]string{p.HostName, p.Name}) {
		if name != "" {
			targets = append(targets, net.JoinHostPort(name, strconv.Itoa(int(p.Port))))
		}
	}
	return targets
}
