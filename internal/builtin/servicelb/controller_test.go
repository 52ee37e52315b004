package servicelb

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	discovery "k8s.io/api/discovery/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/kube/kubetest"
	"rove/internal/mesh/addrbook"
)

var settings = cluster.Settings{}.WithDefaults()

func TestCandidates(t *testing.T) {
	entry := func(name string, role cluster.Role, address string) (e addrbook.Entry) {
		e.Member = cluster.Member{Name: name, Role: role}
		e.Addresses = []netip.Addr{netip.MustParseAddr(address)}
		return e
	}
	entries := []addrbook.Entry{entry("server", cluster.Server, "10.0.0.1"), entry("agent", cluster.Agent, "10.0.0.2")}
	external := func(address string) func(*core.Node) {
		return func(n *core.Node) {
			n.Status.Addresses = append(n.Status.Addresses, core.NodeAddress{Type: core.NodeExternalIP, Address: address})
		}
	}
	const both, onlyServer = "server[10.0.0.1] agent[10.0.0.2]", "server[10.0.0.1]"
	for _, row := range []struct {
		name  string
		agent func(*core.Node)
		want  string
	}{
		{"ready", func(*core.Node) {}, both},
		{"its kubelet restarts", func(n *core.Node) { n.Status.Conditions[0].Status = core.ConditionFalse }, both},
		{"silent", func(n *core.Node) { n.Status.Conditions[0].Status = core.ConditionUnknown }, onlyServer},
		{"no member", func(n *core.Node) { n.Name = "virtual" }, onlyServer},
		{"excluded", func(n *core.Node) { n.Labels[core.LabelNodeExcludeBalancers] = "" }, onlyServer},
		{"chosen", func(n *core.Node) { n.Labels["svccontroller.k3s.cattle.io/enablelb"] = "true" }, "agent[10.0.0.2]"},
		{"behind NAT", external("203.0.113.2"), "server[10.0.0.1] agent[203.0.113.2 10.0.0.2]"},
		{"with a server's address", external("10.0.0.1"), both},
		{"with a Service's address", external("10.43.0.10"), both},
		{"with a pod's address", external("10.42.0.9"), both},
	} {
		var nodes []*core.Node
		for _, e := range entries {
			nodes = append(nodes, &core.Node{ObjectMeta: meta.ObjectMeta{Name: e.Name, Labels: map[string]string{}}, Status: core.NodeStatus{
				Conditions: []core.NodeCondition{{Type: core.NodeReady, Status: core.ConditionTrue}},
				Addresses:  []core.NodeAddress{{Type: core.NodeInternalIP, Address: e.Addresses[0].String()}},
			}})
		}
		row.agent(nodes[1])
		var got []string
		for _, n := range candidates(nodes, entries, settings) {
			got = append(got, n.Name+fmt.Sprint(n.Addrs))
		}
		if strings.Join(got, " ") != row.want {
			t.Errorf("%s: got %s, want %s", row.name, got, row.want)
		}
	}
}

func TestOnlyReadyEndpointsMakeHosts(t *testing.T) {
	got := Hosts([]*discovery.EndpointSlice{{
		ObjectMeta: meta.ObjectMeta{Namespace: "apps", Labels: map[string]string{discovery.LabelServiceName: "web"}},
		Endpoints: []discovery.Endpoint{
			{NodeName: new("ready"), Conditions: discovery.EndpointConditions{Ready: new(true)}},
			{NodeName: new("starting"), Conditions: discovery.EndpointConditions{Ready: new(false)}},
			{NodeName: new("unsaid")},
			{},
		},
	}})
	if fmt.Sprint(got) != "map[apps/web:[ready unsaid]]" {
		t.Errorf("got %v", got)
	}
}

func balancer(name string, port int, spec, status string) string {
	return fmt.Sprintf(`{kind: Service, metadata: {name: %s, namespace: apps}, status: {%s},
		spec: {type: LoadBalancer, ipFamilies: [IPv4], ports: [{port: %d, protocol: TCP}], %s}}`, name, status, port, spec)
}

const someoneElses = "loadBalancer: {ingress: [{ip: 203.0.113.9}]}"

func TestRunFollowsAMove(t *testing.T) {
	server := clustertest.New(t).Add("s1", cluster.Server)
	book, err := addrbook.New(server.Self, server.Membership, addrbook.Stored{})
	if err != nil {
		t.Fatal(err)
	}
	if err := book.Publish(addrbook.NodeInfo{Port: 6443}); err != nil {
		t.Fatal(err)
	}
	api := kubetest.New(t, balancer("web", 80, "", ""), balancer("api", 6443, "", ""), balancer("metallb", 81, "loadBalancerClass: metallb", someoneElses))
	kubetest.Go(t, func() { Controller{api.Client, book, settings, observe.View(book.Entries, book)}.Run(t.Context(), nil) })
	for _, address := range []string{"10.0.0.1", "10.0.0.2"} {
		api.Put("{kind: Node, metadata: {name: s1}, status: {conditions: [{type: Ready, status: 'True'}], addresses: [{type: InternalIP, address: " + address + "}]}}")
		kubetest.Await(t, "the Service at "+address, func() bool {
			return api.Field("services/apps/web", "status", "loadBalancer", "ingress") == `[{"ip":"`+address+`","ipMode":"VIP"}]`
		})
	}
	kubetest.Await(t, "the API's port to be refused", func() bool {
		return strings.Contains(api.Field("services/apps/api", "status", "conditions"), "The host s1 needs port 6443/TCP itself")
	})
	if writes := api.Writes(); slices.Contains(writes, "PUT services/apps/metallb") || !slices.Contains(writes, "POST events/apps") {
		t.Errorf("it wrote %v", writes)
	}
}

func TestWithdrawTakesBackOnlyWhatRoveGave(t *testing.T) {
	api := kubetest.New(t,
		balancer("ours", 80, "", "loadBalancer: {ingress: [{ip: 10.0.0.1}]}, conditions: [{type: rove/LoadBalancer}]"),
		balancer("theirs", 81, "", someoneElses))
	if err := (Controller{Client: api.Client}).Withdraw(t.Context()); err != nil {
		t.Fatal(err)
	}
	if got := fmt.Sprint(api.Writes(), api.Field("services/apps/ours", "status")); got != `[PUT services/apps/ours]{"loadBalancer":{}}` {
		t.Errorf("got %s", got)
	}
}
