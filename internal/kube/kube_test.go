package kube_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/kube"
	"rove/internal/kube/kubetest"
)

const dnsService = "services/kube-system/kube-dns"

var dualStack = cluster.Settings{PodRanges: []netip.Prefix{netip.MustParsePrefix("fd00:42::/56"), netip.MustParsePrefix("10.42.0.0/16")}}.WithDefaults()

func TestBuiltinsEndAtTheNodeLocalAddress(t *testing.T) {
	api := kubetest.New(t)
	if err := kube.ApplyBuiltins(t.Context(), api.Client, dualStack); err != nil {
		t.Fatal(err)
	}
	for _, row := range []struct{ object, field, want string }{
		{dnsService, "spec.clusterIPs", `["fd00:43::a","10.43.0.10"]`},
		{dnsService, "spec.ipFamilyPolicy", `"RequireDualStack"`},
		{"endpointslices/kube-system/kube-dns", "endpoints", `[{"addresses":["fd72:6f76:6500::42"],"conditions":{"ready":true}}]`},
		{"endpointslices/kube-system/kube-dns-ipv4", "endpoints", `[{"addresses":["192.0.0.42"],"conditions":{"ready":true}}]`},
		{"endpointslices/kube-system/kube-dns", "ports", `[{"name":"dns","port":6453,"protocol":"UDP"},{"name":"dns-tcp","port":6453,"protocol":"TCP"}]`},
		{"endpointslices/default/kubernetes", "addressType", `"IPv6"`},
		{"endpoints/default/kubernetes", "subsets", `[{"addresses":[{"ip":"fd72:6f76:6500::42"}],"ports":[{"name":"https","port":6444,"protocol":"TCP"}]}]`},
		{"clusterrolebindings/rove:node-proxier", "roleRef.name", `"system:node-proxier"`},
	} {
		if got := api.Field(row.object, strings.Split(row.field, ".")...); got != row.want {
			t.Errorf("%s has the %s %s, want %s", row.object, row.field, got, row.want)
		}
	}
	if err := kube.DNS(dualStack).Remove(t.Context(), api.Client); err != nil || api.Get(dnsService) != nil {
		t.Errorf("the Service was not removed: %v", err)
	}
}

func TestSomeoneElsesServiceIsLeftAlone(t *testing.T) {
	for name, hook := range map[string]func(string) error{
		"when it can be read": nil,
		"when it cannot":      func(string) error { return errors.New("timed out") },
	} {
		api := kubetest.New(t, "{kind: Service, metadata: {name: kube-dns, namespace: kube-system}}")
		api.Intercept(hook)
		err := errors.Join(kube.DNS(dualStack).Apply(t.Context(), api.Client), kube.DNS(dualStack).Remove(t.Context(), api.Client))
		if writes := api.Writes(); writes != nil || (err != nil) != (hook != nil) {
			t.Errorf("%s: it wrote %v: %v", name, writes, err)
		}
	}
}

func TestCache(t *testing.T) {
	secret := func(namespace, name string) string {
		return fmt.Sprintf("{kind: Secret, metadata: {namespace: %s, name: %s, managedFields: [{manager: m}]}}", namespace, name)
	}
	api := kubetest.New(t, secret("b", "one"), secret("a", "two"))
	cache := kube.Watch(t.Context(), &core.Secret{}, api.Client.CoreV1().Secrets(""), "")
	keys := func() string {
		var all []string
		for _, s := range cache.List() {
			all = append(all, fmt.Sprint(kube.Key(s), s.ManagedFields))
		}
		return strings.Join(all, " ")
	}
	if got := keys(); got != "a/two[] b/one[]" {
		t.Fatalf("at first it has %s", got)
	}
	var seen observe.Value[string]
	kubetest.Go(t, func() {
		observe.Follow(t.Context(), keys, func(_ context.Context, now string) { seen.Set(now) }, cache)
	})
	api.Put(secret("a", "one"))
	kubetest.Await(t, "word of an addition", func() bool { return seen.Get() == "a/one[] a/two[] b/one[]" })
	if err := api.Client.CoreV1().Secrets("b").Delete(t.Context(), "one", meta.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	kubetest.Await(t, "word of a deletion", func() bool { return seen.Get() == "a/one[] a/two[]" })
}

func TestSchedulable(t *testing.T) {
	for _, row := range []struct {
		ready       core.ConditionStatus
		taint, want string
	}{
		{"", "", "the kubelet has not reported yet"},
		{"False", "", "the Node is not Ready: no CNI"},
		{"Unknown", "", "the Node is not Ready: no CNI"},
		{"True", "node.kubernetes.io/disk-pressure", "the Node has the taint node.kubernetes.io/disk-pressure"},
		{"True", "node.kubernetes.io/unschedulable", "<nil>"},
	} {
		node := &core.Node{Spec: core.NodeSpec{Taints: []core.Taint{{Key: row.taint}}}}
		if row.ready != "" {
			node.Status.Conditions = []core.NodeCondition{{Type: core.NodeReady, Status: row.ready, Message: "no CNI"}}
		}
		if err := kube.Schedulable(node); fmt.Sprint(err) != row.want {
			t.Errorf("%+v: got %v", row, err)
		}
	}
}

func TestNodeShowing(t *testing.T) {
	api := kubetest.New(t, "{kind: Node, metadata: {name: a}, status: {addresses: [{type: ExternalIP, address: 203.0.113.1}, {type: InternalIP, address: 10.0.0.1}]}}")
	for address, want := range map[string]string{"10.0.0.1": "<nil>", "203.0.113.1": "the Node does not show [203.0.113.1] yet"} {
		if _, err := kube.NodeShowing(t.Context(), api.Client, "a", []netip.Addr{netip.MustParseAddr(address)}); fmt.Sprint(err) != want {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestPodsAreAdmittedOnceThereIsAnAccount(t *testing.T) {
	api := kubetest.New(t)
	if kube.AdmitsPods(t.Context(), api.Client) == nil {
		t.Error("they are before")
	}
	api.Put("{kind: ServiceAccount, metadata: {name: default, namespace: default}}")
	if err := kube.AdmitsPods(t.Context(), api.Client); err != nil {
		t.Error(err)
	}
}

func TestEvent(t *testing.T) {
	api := kubetest.New(t)
	event := kube.Event{Kind: kube.CoreKind("Node"), Of: &meta.ObjectMeta{Name: "a", UID: "u"}, Warning: true, Reason: "Why"}
	if err := event.Record(t.Context(), api.Client); err != nil {
		t.Fatal(err)
	}
	const name = "events/default/a.0"
	if got := api.Field(name, "type") + api.Field(name, "reason") + api.Field(name, "involvedObject"); got != `"Warning""Why"{"apiVersion":"v1","kind":"Node","name":"a","uid":"u"}` {
		t.Errorf("got %s", got)
	}
}
