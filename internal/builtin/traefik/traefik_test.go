package traefik

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rove/internal/base/observe"
	"rove/internal/builtin/helmchart"
	"rove/internal/cluster"
	"rove/internal/kube/kubetest"
)

const (
	helmChart  = "helmcharts/kube-system/traefik"
	deployment = "deployments/kube-system/traefik"
	service    = "services/kube-system/traefik"
	oldSet     = "replicasets/kube-system/traefik-abc"
	oldPod     = "pods/kube-system/traefik-abc-1"

	anIngress = "{kind: Ingress, metadata: {name: web, namespace: default}}"
	aConfig   = "{kind: HelmChartConfig, metadata: {name: traefik, namespace: kube-system}}"
	ownChart  = "{kind: HelmChart, metadata: {name: traefik, namespace: kube-system, labels: {rove/builtin: 'true'}}}"
	// orphans are as the garbage collector leaves them.
	orphanSet = `{kind: ReplicaSet, metadata: {name: traefik-abc, namespace: kube-system, uid: set, labels: {app.kubernetes.io/name: traefik, pod-template-hash: abc}}}`
	orphanPod = `{kind: Pod, metadata: {name: traefik-abc-1, namespace: kube-system, ownerReferences: [{uid: set, controller: true}]},
		status: {conditions: [{type: Ready, status: "True"}]}}`
)

func TestMain(m *testing.M) {
	drain = time.Millisecond
	patience = 0
	m.Run()
}

type fixture struct {
	Controller
	t      *testing.T
	api    *kubetest.Server
	addons observe.Value[cluster.Addons]
	older  observe.Value[[]string]
	// reported is the last thing that the controller said.
	reported observe.Value[string]
}

func newFixture(t *testing.T, objects ...string) *fixture {
	f := &fixture{t: t, api: kubetest.New(t, objects...)}
	f.Controller = Controller{Client: f.api.Client, Addons: &f.addons, Static: t.TempDir(), OlderServers: &f.older}
	return f
}

// start runs the controller, and returns what stops it.
func (f *fixture) start() (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	done := make(chan struct{})
	kubetest.Go(f.t, func() {
		f.Run(ctx, func(err error) { f.reported.Set(fmt.Sprint(err)) })
		close(done)
	})
	return func() {
		cancel()
		<-done
	}
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) await(name string, present bool) {
	f.t.Helper()
	kubetest.Await(f.t, name, func() bool { return (f.api.Get(name) != nil) == present })
}

func (f *fixture) has(name, field, part string) {
	f.t.Helper()
	if got := f.api.Field(name, field); !strings.Contains(got, part) {
		f.t.Errorf("want %s in the %s of %s: %s", part, field, name, got)
	}
}

func (f *fixture) awaitReport(part string) {
	f.t.Helper()
	kubetest.Await(f.t, "the report "+part, func() bool { return strings.Contains(f.reported.Get(), part) })
}

func (f *fixture) putChartsPod(instance, ready string) {
	f.api.Put(fmt.Sprintf(`{kind: Pod, metadata: {name: %s, namespace: kube-system, labels: {app.kubernetes.io/managed-by: Helm, app.kubernetes.io/instance: %[1]s}},
		status: {conditions: [{type: Ready, status: %q}]}}`, instance, ready))
}

// install does what Helm and its controller would.
func (f *fixture) install() {
	f.api.Put("{kind: Service, metadata: {name: traefik, namespace: kube-system, labels: {helm.sh/chart: traefik-1}}}")
	f.api.Put("{kind: Deployment, metadata: {name: traefik, namespace: kube-system}}")
	object := f.api.Get(helmChart)
	object.Object["status"] = map[string]any{"digest": "a", "conditions": []any{map[string]any{"type": "Failed", "status": "False"}}}
	object.SetResourceVersion("")
	_, err := f.resource(helmchart.Charts).Update(f.t.Context(), object, meta.UpdateOptions{})
	f.must(err)
}

func TestTheBuiltInPodsServeUntilTheChartsDo(t *testing.T) {
	f := newFixture(t, anIngress, orphanSet, orphanPod,
		"{kind: ReplicaSet, metadata: {name: mine, namespace: kube-system, labels: {app.kubernetes.io/name: traefik}}}")
	stop := f.start()
	f.await(service, true)
	if f.api.Get(helmChart) != nil {
		t.Fatal("there is a HelmChart that nobody asked for")
	}

	f.api.Put(aConfig)
	f.await(helmChart, true)
	f.await(deployment, false)
	f.has(helmChart, "spec", `"version":"`+ChartVersion+`"`)
	f.has(service, "metadata", `"meta.helm.sh/release-name":"traefik"`)
	f.has(oldPod, "metadata", defaultInstance)
	f.has(oldSet, "spec", defaultInstance)

	// Another server goes on, and finds the chart's pod not ready.
	stop()
	f.install()
	f.putChartsPod(defaultInstance, "False")
	f.api.Writes()
	f.start()
	kubetest.Await(t, "its first step", func() bool { return slices.Contains(f.api.Writes(), "PATCH "+helmChart) })
	f.has(oldPod, "metadata", defaultInstance)

	f.install() // since that apply has replaced the status
	f.putChartsPod(defaultInstance, "True")
	f.await(oldSet, false)
	f.await("clusterroles/rove:traefik", false)
	f.await("serviceaccounts/kube-system/traefik", false) // which this chart has not taken
	f.has(oldPod, "metadata", "replaced")
	for _, kept := range []string{service, deployment, "replicasets/kube-system/mine"} {
		if f.api.Get(kept) == nil {
			t.Errorf("%s was deleted", kept)
		}
	}
}

// newHandingOver has rove's HelmChart, and a built-in pod that stands in.
func newHandingOver(t *testing.T) *fixture {
	f := newFixture(t, ownChart, orphanSet, orphanPod)
	// An apply would replace the HelmChart's status here.
	f.api.Intercept(func(request string) error {
		if request == "PATCH "+helmChart {
			return apierrors.NewConflict(schema.GroupResource{}, name, nil)
		}
		return nil
	})
	return f
}

func TestAnotherReleasesPodDoesNotEndTheHandover(t *testing.T) {
	f := newHandingOver(t)
	f.putChartsPod("internal-kube-system", "True")
	f.install()
	f.start()
	f.awaitReport("has no ready pod")
	f.has(oldPod, "metadata", defaultInstance)

	f.putChartsPod(defaultInstance, "True")
	f.await(oldSet, false)
	f.awaitReport("<nil>")
}

func TestTheBuiltInPodsFollowTheChartsSelector(t *testing.T) {
	f := newHandingOver(t)
	f.install()
	f.api.Put("{kind: Service, metadata: {name: traefik, namespace: kube-system}, spec: {selector: {app.kubernetes.io/instance: mine}}}")
	f.start()
	f.awaitReport("has no ready pod")
	f.has(oldPod, "metadata", `"app.kubernetes.io/instance":"mine"`)

	f.putChartsPod("mine", "True")
	f.await(oldSet, false)
}

func TestTheBuiltInServiceIsMadeOnceTheChartsHasGone(t *testing.T) {
	const deleted = "{kind: Service, metadata: {name: traefik, namespace: kube-system, deletionTimestamp: '2026-01-01T00:00:00Z', finalizers: [%s]}}"
	f := newFixture(t, anIngress, fmt.Sprintf(deleted, "cloud"))
	f.start()
	f.awaitReport("finalizers [cloud]")
	f.api.Put(fmt.Sprintf(deleted, ""))
	f.await(service, true)
}

func TestWithoutHelmAChartThatWasNeverInstalledIsReported(t *testing.T) {
	f := newFixture(t, anIngress, ownChart)
	f.addons.Set(cluster.Addons{Off: map[cluster.Addon]bool{cluster.HelmController: true}})
	f.start()
	f.awaitReport("kubectl delete helmchart")
	f.must(f.resource(helmchart.Charts).Delete(t.Context(), name, meta.DeleteOptions{}))
	f.await(deployment, true)
}

func TestTheChartsFileIsUsedAlsoByAServerThatLacksIt(t *testing.T) {
	f := newFixture(t)
	f.addons.Set(cluster.Addons{Off: map[cluster.Addon]bool{cluster.TraefikChart: false}})
	f.Registry = "registry.example"
	f.must(os.WriteFile(filepath.Join(f.Static, ChartFile), nil, 0o600))
	stop := f.start()
	f.await(helmChart, true)
	stop()
	f.has(helmChart, "spec", "static/traefik.tgz")
	f.has(helmChart, "spec", `"image":{"registry":"registry.example","repository":"library/traefik"}`)
	f.Static = t.TempDir()
	if !f.usesFile(f.api.Get(helmChart)) || f.usesFile(nil) {
		t.Error("the source depends on the server that leads")
	}
	f.must(f.Withdraw(t.Context()))
	f.await(helmChart, false)
}

func TestTheChartWaitsForOlderServers(t *testing.T) {
	f := newFixture(t, anIngress, aConfig)
	f.older.Set([]string{"s2"})
	f.start()
	f.await(deployment, true)
	kubetest.Await(t, "the reason", func() bool { return strings.Contains(f.reported.Get(), "upgraded, beginning with s2") })
	f.await(helmChart, false)
	f.older.Set(nil)
	f.await(helmChart, true)
}

func TestWhoProvidesIngress(t *testing.T) {
	const own = "labels: {rove/builtin: 'true'}"
	for _, row := range []struct {
		metadata string
		asked    bool
		want     provider
	}{
		{"", false, builtIn},
		{"", true, chart},
		{own, false, chart},
		{own + ", finalizers: [a], deletionTimestamp: '2026-01-01T00:00:00Z'", true, nobody},
		{"labels: {}", true, builtIn},
	} {
		f := newFixture(t)
		if row.metadata != "" {
			f.api.Put("{kind: HelmChart, metadata: {name: traefik, namespace: kube-system, " + row.metadata + "}}")
		}
		if got := choose(f.api.Get(helmChart), row.asked); got != row.want {
			t.Errorf("%+v: got %d", row, got)
		}
	}
}

func TestAUsersOwnChartIsNotWithdrawn(t *testing.T) {
	f := newFixture(t, "{kind: HelmChart, metadata: {name: traefik, namespace: kube-system}}", "{kind: Service, metadata: {name: traefik, namespace: kube-system}}")
	f.must(f.Withdraw(t.Context()))
	if writes := f.api.Writes(); writes != nil {
		t.Errorf("got %q", writes)
	}
}

func TestWithoutHelmTheBuiltInTraefikStillServes(t *testing.T) {
	f := newFixture(t, anIngress, aConfig)
	f.addons.Set(cluster.Addons{Off: map[cluster.Addon]bool{cluster.HelmController: true}})
	f.start()
	f.await(deployment, true)
}
