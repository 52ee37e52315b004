package cluster

import (
	"encoding/json"
	"errors"
	"net/netip"
	"slices"

	"rove/internal/base/wellknown"
	"rove/internal/cluster/identity"
	"rove/internal/cluster/pki"
)

// Role is what a node does. A server is an agent plus a control plane.
type Role string

// The roles.
const (
	Server Role = "server"
	Agent  Role = "agent"
)

// Member is all that is durable about a node. It names no address of the machine.
type Member struct {
	Key  identity.PublicKey `json:"key"`
	Name string             `json:"name"`
	Role Role               `json:"role"`
	// Seat numbers the servers in the order of joining. None is given twice.
	Seat      uint16         `json:"seat,omitempty"`
	PodRanges []netip.Prefix `json:"podRanges"`
	// Number is zero unless the node joined through a server, and both had KeepsState.
	Number Number `json:"number,omitempty"`
}

// ID returns the node's ID.
func (m Member) ID() identity.ID { return m.Key.ID() }

// IsServer reports whether the node is a server.
func (m Member) IsServer() bool { return m.Role == Server }

// PodRange is the node's share of the primary pod range.
func (m Member) PodRange() netip.Prefix { return m.PodRanges[0] }

// Hosts reports whether addr is in one of the node's pod ranges.
func (m Member) Hosts(addr netip.Addr) bool {
	return slices.ContainsFunc(m.PodRanges, func(r netip.Prefix) bool { return r.Contains(addr) })
}

// EtcdPeer is where every server reaches this one's etcd: a loopback address, which no move changes.
func (m Member) EtcdPeer() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 77, byte(m.Seat >> 8), byte(m.Seat)}), wellknown.EtcdPeerPort)
}

// EtcdPeerURL is EtcdPeer as etcd's membership holds it.
func (m Member) EtcdPeerURL() string { return "https://" + m.EtcdPeer().String() }

// GroupPrefix begins every Group.
const GroupPrefix = "rove:node:"

// Group is the Kubernetes group in each client certificate of a node, by which the API server knows whether it is still a member.
func Group(id identity.ID) string { return GroupPrefix + string(id) }

// Claim is what a membership certificate says.
type Claim struct {
	Member
	Epoch uint64 `json:"epoch"`
}

// Barred is what a member is told once the cluster is done with it.
func (m Member) Barred() *Refusal {
	if m.IsServer() {
		return Refuse(Removed, "%s was removed from the cluster, or is from before that was restored or reset", m.Name)
	}
	return Refuse(Removed, "%s was removed from the cluster", m.Name)
}

// MembershipCert is the CA's word that a key belongs to a member. It has no date, so that it holds
// under any clock; removal is what ends it.
type MembershipCert struct {
	Claim     []byte `json:"claim"`
	Signature []byte `json:"signature"`
}

const membershipPurpose = "membership v1"

// Trust is what any member needs in order to know its cluster.
type Trust struct {
	Cluster   ID              `json:"cluster,omitempty"`
	CA        pki.Certificate `json:"authority"`
	ClientCA  pki.Certificate `json:"clientAuthority"`
	BeaconKey []byte          `json:"beaconKey"`
	Settings  Settings        `json:"settings"`
}

// ID returns the cluster's ID.
func (t Trust) ID() ID {
	if t.Cluster != "" {
		return t.Cluster
	}
	return IDOf(t.CA.Digest())
}

// CheckKey refuses a CA whose key is none of those given as ca-cert-hash, if any are.
func CheckKey(ca pki.Certificate, hashes []string) error {
	if len(hashes) > 0 && !slices.Contains(hashes, ca.KeyHash()) {
		return Refuse(OtherCluster, "the CA of cluster %s does not match ca-cert-hash (kubeadm's caCertHashes)", IDOf(ca.Digest()))
	}
	return nil
}

// Validate reports what a Trust that was read from somewhere lacks.
func (t Trust) Validate() error {
	s := t.Settings
	if t.CA.IsZero() || t.ClientCA.IsZero() || len(t.BeaconKey) != keySize ||
		len(s.PodRanges) == 0 || len(s.ServiceRanges) == 0 || len(s.DNS) == 0 {
		return errors.New("a part of it is missing")
	}
	return nil
}

// Open returns what the membership certificate claims, if ca made it.
func (s MembershipCert) Open(ca pki.Certificate) (claim Claim, err error) {
	if !ca.Verify(membershipPurpose, s.Claim, s.Signature) {
		return claim, errors.New("the membership certificate is not this cluster's")
	}
	return claim, json.Unmarshal(s.Claim, &claim)
}

// Membership is what a node keeps of having joined.
type Membership struct {
	Trust          Trust          `json:"trust"`
	MembershipCert MembershipCert `json:"statement"`
}

// Membership issues m's.
func (r Record) Membership(m Member) (Membership, error) {
	claim, err := json.Marshal(Claim{Member: m, Epoch: r.Epoch})
	if err != nil {
		return Membership{}, err
	}
	signature, err := r.CAs.Serving.SignFor(membershipPurpose, claim)
	return Membership{Trust: r.Trust(), MembershipCert: MembershipCert{Claim: claim, Signature: signature}}, err
}

// Open returns what the membership claims, if it is whole and is for this node.
func (m Membership) Open(id identity.ID) (Claim, error) {
	if err := m.Trust.Validate(); err != nil {
		return Claim{}, err
	}
	claim, err := m.MembershipCert.Open(m.Trust.CA)
	if err == nil && claim.ID() != id {
		return Claim{}, errors.New("it is for another node's key")
	}
	return claim, err
}
