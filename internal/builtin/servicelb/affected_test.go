package servicelb

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/observe"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/kube"
	"rove/internal/kube/kubetest"
	"rove/internal/mesh/addrbook"
)

func TestAffectedServicesFareAsAmongAll(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		all := World{Nodes: []Node{{Name: "a", Addrs: []netip.Addr{netip.MustParseAddr("10.0.0.1")}}}}
		for i := range 10 {
			s := &core.Service{ObjectMeta: meta.ObjectMeta{Name: fmt.Sprint(i), CreationTimestamp: meta.Unix(r.Int64N(3), 0)}}
			s.Spec.IPFamilies = []core.IPFamily{core.IPv4Protocol}
			s.Spec.Type = []core.ServiceType{core.ServiceTypeNodePort, core.ServiceTypeLoadBalancer, core.ServiceTypeLoadBalancer}[r.IntN(3)]
			for j := range 1 + r.IntN(2) {
				s.Spec.Ports = append(s.Spec.Ports, core.ServicePort{Protocol: core.ProtocolTCP, Port: 1 + r.Int32N(20), NodePort: int32(15 + 2*i + j)})
			}
			all.Services = append(all.Services, s)
		}
		having := func(stake string) []*core.Service {
			return slices.DeleteFunc(slices.Clone(all.Services), func(s *core.Service) bool { return !slices.Contains(stakes(s), stake) })
		}
		before := all.Assign()
		gone := all.Services[0]
		all.Services = all.Services[1:]
		some := World{Nodes: all.Nodes, Services: affected(stakes(gone), having)}.Assign()
		for key, want := range all.Assign() {
			got, revisited := some[key]
			if !revisited {
				got = before[key]
			}
			if !reflect.DeepEqual(got, want) {
				t.Fatalf("seed %d: once %s is gone, %s has %v, want %v", seed, kube.Key(gone), key, got, want)
			}
		}
	}
}

// running returns an API with one ready Node and these objects, on which a controller runs.
func running(t testing.TB, objects ...string) *kubetest.Server {
	t.Helper()
	server := clustertest.New(t).Add("s1", cluster.Server)
	book, err := addrbook.New(server.Self, server.Membership, addrbook.Stored{})
	if err != nil {
		t.Fatal(err)
	}
	if err := book.Publish(addrbook.NodeInfo{Port: 6443}); err != nil {
		t.Fatal(err)
	}
	api := kubetest.New(t, objects...)
	api.Put("{kind: Node, metadata: {name: s1}, status: {conditions: [{type: Ready, status: 'True'}], addresses: [{type: InternalIP, address: 10.0.0.1}]}}")
	kubetest.Go(t, func() { Controller{api.Client, book, settings, observe.View(book.Entries, book)}.Run(t.Context(), nil) })
	return api
}

func awaitReason(t testing.TB, api *kubetest.Server, name, reason string) {
	t.Helper()
	kubetest.Await(t, name+" to show "+reason, func() bool {
		return strings.Contains(api.Field("services/apps/"+name, "status", "conditions"), `"reason":"`+reason+`"`)
	})
}

func TestRunFollowsEachKindOfChange(t *testing.T) {
	api := running(t, balancer("first", 80, "", ""))
	awaitReason(t, api, "first", "Served")
	api.Put(balancer("second", 80, "", ""))
	awaitReason(t, api, "second", "PortConflict")

	api.Put("{kind: Service, metadata: {name: first, namespace: apps}, spec: {type: ExternalName}, status: {conditions: [{type: rove/LoadBalancer}]}}")
	awaitReason(t, api, "second", "Served")
	kubetest.Await(t, "the condition to go", func() bool { return api.Field("services/apps/first", "status", "conditions") == "" })

	api.Put("{kind: Service, metadata: {name: plain, namespace: apps}, spec: {type: NodePort, ipFamilies: [IPv4], ports: [{port: 1, nodePort: 80, protocol: TCP}]}}")
	awaitReason(t, api, "second", "PortConflict")
	if err := api.Client.CoreV1().Services("apps").Delete(t.Context(), "plain", meta.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	awaitReason(t, api, "second", "Served")

	api.Put(balancer("local", 81, "externalTrafficPolicy: Local", ""))
	awaitReason(t, api, "local", "NoNode")
	api.Put("{kind: EndpointSlice, metadata: {name: x, namespace: apps, labels: {kubernetes.io/service-name: local}}, endpoints: [{nodeName: s1}]}")
	awaitReason(t, api, "local", "Served")

	var failed atomic.Bool
	api.Intercept(func(request string) error {
		if request == "PUT services/apps/unlucky" && !failed.Swap(true) {
			return errors.New("down")
		}
		return nil
	})
	api.Put(balancer("unlucky", 82, "", ""))
	awaitReason(t, api, "unlucky", "Served")
}

// among returns a function that adds a plain Service and a LoadBalancer, to a cluster with so many of each.
func among(t testing.TB, count int) (add func()) {
	t.Helper()
	pair := func(i int) []string {
		return []string{
			fmt.Sprintf("{kind: Service, metadata: {name: plain%d, namespace: apps}, spec: {ports: [{port: 80}]}}", i),
			fmt.Sprintf("{kind: EndpointSlice, metadata: {name: plain%d, namespace: apps, labels: {kubernetes.io/service-name: plain%[1]d}}}", i),
			balancer(fmt.Sprint("lb", i), 20000+i, "", ""),
		}
	}
	var objects []string
	for i := range count {
		objects = append(objects, pair(i)...)
	}
	api := running(t, objects...)
	add = func() {
		for _, object := range pair(count) {
			api.Put(object)
		}
		awaitReason(t, api, fmt.Sprint("lb", count), "Served")
		count++
	}
	for i := range count {
		awaitReason(t, api, fmt.Sprint("lb", i), "Served")
	}
	add() // after which the controller has seen its own writes
	return add
}

func TestAServiceCostsTheSameAmongMany(t *testing.T) {
	allocations := map[int]uint64{}
	for _, count := range []int{50, 500} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			add := among(t, count)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			for range 20 {
				add()
			}
			runtime.ReadMemStats(&after)
			allocations[count] = after.Mallocs - before.Mallocs
		})
	}
	if allocations[500] > 2*allocations[50] {
		t.Errorf("allocations, by the number of each kind of Service: %v", allocations)
	}
}

// The figures include the work of the API server in memory.
func BenchmarkTwoMoreServices(b *testing.B) {
	for _, count := range []int{100, 1000} {
		b.Run(fmt.Sprint("among-", count), func(b *testing.B) {
			add := among(b, count/2)
			b.ReportAllocs()
			for b.Loop() {
				add()
			}
		})
	}
}
