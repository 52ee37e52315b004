package builtin

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"rove/internal/base/datadir"
	"rove/internal/base/health"
	"rove/internal/base/observe"
	"rove/internal/builtin/helmchart"
	"rove/internal/cluster"
	"rove/internal/cluster/clustertest"
	"rove/internal/host/supervisor/supervisortest"
	"rove/internal/kube/component"
	"rove/internal/kube/kubetest"
	"rove/internal/mesh/addrbook"
	"rove/internal/mesh/meshtest"
	"rove/internal/mesh/wire"
)

// rig is a server with an API.
type rig struct {
	ClusterWide
	t       *testing.T
	api     *kubetest.Server
	cluster *clustertest.Cluster
	addons  observe.Value[cluster.Addons]
}

func newRig(t *testing.T, objects ...string) *rig {
	r := &rig{t: t, api: kubetest.New(t, objects...), cluster: clustertest.New(t)}
	own := r.cluster.Add("s1", cluster.Server)
	r.ClusterWide = ClusterWide{
		Node: component.Node{Member: own.Member, Settings: cluster.Settings{}.WithDefaults()}, Client: r.api.Client,
		Mesh:     meshtest.Unlinked(t, own, "10.0.0.1"),
		Children: supervisortest.New(t), Conditions: &health.Conditions{}, Enabled: &r.addons,
	}
	r.Node.DataDir = datadir.Dir(t.TempDir())
	return r
}

func (r *rig) manager() Manager { return Manager{Addons: &r.addons, Conditions: r.Conditions} }

func (r *rig) manage(addon Addon) {
	kubetest.Go(r.t, func() { r.manager().Run(r.t.Context(), addon) })
}

func (r *rig) awaitPresent(names ...string) {
	r.t.Helper()
	for _, name := range names {
		kubetest.Await(r.t, name, func() bool { return r.api.Get(name) != nil })
	}
}

func (r *rig) awaitAbsent(names ...string) {
	r.t.Helper()
	for _, name := range names {
		kubetest.Await(r.t, "the deletion of "+name, func() bool { return r.api.Get(name) == nil })
	}
}

func TestEachClusterWideAddonCanBeWithdrawn(t *testing.T) {
	r := newRig(t)
	var names []cluster.Addon
	for _, addon := range r.Addons() {
		names = append(names, addon.Name)
		if err := addon.Withdraw(t.Context()); err != nil {
			t.Errorf("%s, which was never provided: %v", addon.Name, err)
		}
	}
	slices.Sort(names)
	want := []cluster.Addon{cluster.HelmController, cluster.LocalStorage, cluster.MetricsServer, cluster.RealEndpoints, cluster.Runtimes, cluster.ServiceLB, cluster.Traefik}
	if !slices.Equal(names, want) {
		t.Errorf("got %v, want %v", names, want)
	}
}

func TestTheStorageClassComesAndGoes(t *testing.T) {
	r := newRig(t)
	r.manage(r.volumes())
	r.awaitPresent("storageclasses/local-path")
	r.addons.Set(without(cluster.LocalStorage))
	r.awaitAbsent("storageclasses/local-path")
}

func TestTraefikWaitsForAnIngressOfItsOwn(t *testing.T) {
	const class, deployment = "ingressclasses/traefik", "deployments/kube-system/traefik"
	r := newRig(t, `{kind: Ingress, metadata: {name: other, namespace: default}, spec: {ingressClassName: nginx}}`)
	r.Node.SystemRegistry = "registry.example"
	var reads observe.Value[int]
	r.api.Intercept(func(request string) error {
		if request == "GET ingresses" {
			reads.Set(reads.Get() + 1)
		}
		return nil
	})
	r.manage(r.ingress())
	r.awaitPresent(class)
	kubetest.Await(t, "the watch of Ingresses", func() bool { return reads.Get() >= 3 }) // a refused watch, a list and a watch
	if r.api.Get(deployment) != nil {
		t.Fatal("Traefik was installed for another class's Ingress")
	}
	r.api.Put(`{kind: Ingress, metadata: {name: web, namespace: default}}`)
	r.awaitPresent(deployment)
	if spec := r.api.Field(deployment, "spec"); !strings.Contains(spec, `"image":"registry.example/`) {
		t.Errorf("the image is not from the system's registry: %s", spec)
	}
	r.addons.Set(without(cluster.Traefik))
	r.awaitAbsent(class, deployment)
}

func TestTheMetricsAPIIsRegisteredOnlyOnceItAnswers(t *testing.T) {
	const api, service = "apiservices/v1beta1.metrics.k8s.io", "services/kube-system/metrics-server"
	r := newRig(t)

	// An address that is not valid never answers.
	ctx, stop := context.WithCancel(t.Context())
	r.api.Intercept(func(request string) error {
		if strings.Contains(request, "apiservices") {
			t.Errorf("%s while nothing listens", request)
		}
		return nil
	})
	done := make(chan struct{})
	go func() {
		r.metricsAPI(netip.AddrPort{}).Provide(ctx, nil)
		close(done)
	}()
	r.awaitPresent("clusterroles/rove:metrics-server", service)
	select {
	case <-done:
		t.Error("it did not wait")
	case <-time.After(200 * time.Millisecond):
	}
	stop()
	<-done
	r.api.Intercept(nil)

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	r.manage(r.metricsAPI(wire.AddrPort(listener.Addr())))
	r.awaitPresent(api)
	r.addons.Set(without(cluster.MetricsServer))
	r.awaitAbsent(api, service)
}

func TestRuntimeClassesAreThoseThatANodeHas(t *testing.T) {
	r := newRig(t)
	r.Runtimes = []string{"nvidia", "crun"}
	r.manage(r.runtimeClasses())
	agent := meshtest.Book(t, r.cluster.Add("a1", cluster.Agent), "10.0.0.2")
	r.Mesh.Book.Add(meshtest.Publish(t, agent, func(info *addrbook.NodeInfo) { info.Node = &cluster.NodeSpec{Runtimes: []string{"unknown", "crun"}} }))
	r.awaitPresent("runtimeclasses/crun")
	if writes := r.api.Writes(); len(writes) != 1 {
		t.Errorf("got %q", writes)
	}
	r.addons.Set(without(cluster.Runtimes))
	r.awaitAbsent("runtimeclasses/crun")
}

func TestHelmGetsItsKindsAndItsJobOnStandardInput(t *testing.T) {
	r := newRig(t)
	r.manage(r.helm())
	r.awaitPresent("customresourcedefinitions/helmcharts.helm.cattle.io", "customresourcedefinitions/helmchartconfigs.helm.cattle.io")
	if err := r.runHelm(t.Context(), helmchart.Job{Release: "sound"}); err != nil {
		t.Error(err)
	}
	if err := r.runHelm(t.Context(), helmchart.Job{Release: supervisortest.Broken}); err == nil {
		t.Error("a failed job passed")
	}
}
