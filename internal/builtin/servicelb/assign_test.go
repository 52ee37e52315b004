package servicelb

import (
	"fmt"
	"net/netip"
	"testing"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/wellknown"
)

func TestAssign(t *testing.T) {
	ssh, web := wellknown.Port{Number: 22, Protocol: "TCP"}, wellknown.Port{Number: 8080, Protocol: "TCP"}
	w := World{Hosts: map[string][]string{"/local": {"b"}}, Nodes: []Node{
		{Name: "a", Addrs: []netip.Addr{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("fd00::1")}, Needs: []wellknown.Port{ssh, web}},
		{Name: "b", Addrs: []netip.Addr{netip.MustParseAddr("10.0.0.2")}, Needs: []wellknown.Port{ssh}},
	}}
	want := map[string]string{}
	add := func(name string, port int32, outcome string) *core.Service {
		s := &core.Service{
			ObjectMeta: meta.ObjectMeta{Name: name, CreationTimestamp: meta.Unix(int64(len(w.Services)), 0)},
			Spec:       core.ServiceSpec{Type: core.ServiceTypeLoadBalancer, IPFamilies: []core.IPFamily{"IPv4"}, Ports: []core.ServicePort{{Port: port, Protocol: "TCP"}}},
		}
		w.Services, want["/"+name] = append(w.Services, s), outcome
		return s
	}
	add("first", 80, "[10.0.0.1 10.0.0.2] Served").Spec.Ports[0].NodePort = 30080
	add("second", 80, "[] PortConflict")
	add("udp", 80, "[10.0.0.1 10.0.0.2] Served").Spec.Ports[0].Protocol = "UDP"
	add("six", 80, "[fd00::1] Served").Spec.IPFamilies[0] = "IPv6"
	add("on-a-node-port", 30080, "[] PortConflict")
	add("ssh", 22, "[] HostNeedsPort")
	add("half", 8080, "[10.0.0.2] Served")
	add("local", 81, "[10.0.0.2] Served").Spec.ExternalTrafficPolicy = core.ServiceExternalTrafficPolicyLocal
	add("classed", 82, "[] ").Spec.LoadBalancerClass = new("other")
	add("older-but-edited", 83, "[] PortConflict")
	holder := add("holder", 83, "[10.0.0.1 10.0.0.2] Served")
	holder.Status.Conditions = []meta.Condition{{Type: served, Message: serving(holder)}}

	outcomes := w.Assign()
	for key, outcome := range want {
		if got := fmt.Sprint(outcomes[key].Addrs, " ", outcomes[key].Reason); got != outcome {
			t.Errorf("%s: got %s, want %s", key, got, outcome)
		}
	}
}
