package nodesync

import (
	"fmt"
	"net/netip"
	"testing"

	core "k8s.io/api/core/v1"

	"rove/internal/cluster"
	"rove/internal/cluster/identity"
	"rove/internal/kube"
	"rove/internal/mesh/addrbook"
)

func agentEntry(spec cluster.NodeSpec) addrbook.Entry {
	member := cluster.Member{Key: identity.NewKey().PublicKey(), Name: "agent", Role: cluster.Agent, PodRanges: []netip.Prefix{netip.MustParsePrefix("10.42.0.0/24")}}
	return addrbook.Entry{Claim: cluster.Claim{Member: member}, NodeInfo: addrbook.NodeInfo{Serial: 5, Address: netip.MustParseAddr("10.0.0.5"), Node: &spec}}
}

func TestOldNodeInfoMovesNothing(t *testing.T) {
	info := agentEntry(cluster.NodeSpec{})
	node := newNode(info)
	info.Address = netip.MustParseAddr("10.0.0.6")
	for serial, want := range map[uint64]string{4: "10.0.0.5", 6: "10.0.0.6"} {
		info.Serial = serial
		if kube.InternalIP(withAddresses(node, info)).String() != want {
			t.Errorf("with node info %d, want %s", serial, want)
		}
	}
}

func TestAddresses(t *testing.T) {
	info := agentEntry(cluster.NodeSpec{InternalNames: []string{"a.lan"}, ExternalNames: []string{"a.example"}})
	info.Second = netip.MustParseAddr("fd00::5")
	info.External = []netip.Addr{netip.MustParseAddr("203.0.113.5")}
	const want = "[{InternalIP 10.0.0.5} {InternalIP fd00::5} {ExternalIP 203.0.113.5} {InternalDNS a.lan} {ExternalDNS a.example} {Hostname agent}]"
	if got := fmt.Sprint(newNode(info).Status.Addresses); got != want {
		t.Errorf("got %s", got)
	}
}

func TestCloudControllerOwnsTheAddresses(t *testing.T) {
	info := agentEntry(cluster.NodeSpec{InCloud: true, ProviderID: "aws:///i-1"})
	node := newNode(info)
	if got := marks(node); got != "node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule" || node.Spec.ProviderID != "aws:///i-1" {
		t.Errorf("a new Node has %s, and the provider ID %s", got, node.Spec.ProviderID)
	}
	node.Spec.Taints = nil
	node.Status.Addresses = []core.NodeAddress{{Type: core.NodeInternalIP, Address: "172.31.0.9"}}
	if !agrees(node, info) {
		t.Error("what the cloud controller did would be undone")
	}
}

func TestNewNodeHasRoomForPodsThatAreBoundToIt(t *testing.T) {
	for want, capacity := range map[string]cluster.Capacity{
		"110 4 8Gi 100Gi": {CPUs: 4, Memory: 8 << 30, Storage: 100 << 30},
		"110 0 0 0":       {}, // as an older node says
		"110 0 1Ki 0":     {CPUs: -1, Memory: 1024},
	} {
		status := newNode(agentEntry(cluster.NodeSpec{Capacity: capacity})).Status
		for _, r := range []core.ResourceList{status.Capacity, status.Allocatable} {
			if got := fmt.Sprint(r.Pods(), r.Cpu(), r.Memory(), r.StorageEphemeral()); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

func TestAPromotedNodeIsLabelledOnce(t *testing.T) {
	info := agentEntry(cluster.NodeSpec{})
	node := newNode(info)
	info.Role = cluster.Server
	node = withSpec(node, info)
	labelled := node.Labels[controlPlaneLabel]
	delete(node.Labels, controlPlaneLabel)
	if again := withSpec(node, info).Labels[controlPlaneLabel]; labelled != "true" || again != "" {
		t.Errorf("the label is %q, and %q once an administrator has removed it", labelled, again)
	}
}
