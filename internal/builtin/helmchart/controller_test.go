package helmchart

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rove/internal/base/health"
	"rove/internal/kube/kubetest"
)

const web = "helmcharts/apps/web"

// fixture is a controller whose Helm only takes notes.
type fixture struct {
	*Controller
	t   *testing.T
	api *kubetest.Server

	mu      sync.Mutex
	jobs    []Job
	failure error
}

func newFixture(t *testing.T, objects ...string) *fixture {
	t.Helper()
	f := &fixture{t: t, api: kubetest.New(t, objects...)}
	f.Controller = &Controller{Client: f.api.Client, Static: t.TempDir(), Conditions: &health.Conditions{}, Helm: func(_ context.Context, j Job) error {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.jobs = append(f.jobs, j)
		return f.failure
	}}
	return f
}

func chartWith(spec string) string {
	return "{kind: HelmChart, metadata: {name: web, namespace: apps}, spec: {" + spec + "}}"
}

const fromRepo = "chart: nginx, repo: 'https://charts.example'"

func (f *fixture) step() error {
	return f.reconcile(f.t.Context(), inputs{namespace: "apps", name: "web"})
}

func (f *fixture) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) edit(field, value string) {
	f.t.Helper()
	object := f.api.Get(web)
	object.Object["spec"].(map[string]any)[field] = value
	_, err := f.Client.Dynamic.Resource(Charts).Namespace("apps").Update(f.t.Context(), object, meta.UpdateOptions{})
	f.must(err)
}

func (f *fixture) delete() {
	f.t.Helper()
	f.must(f.Client.Dynamic.Resource(Charts).Namespace("apps").Delete(f.t.Context(), "web", meta.DeleteOptions{}))
}

// ran lists the jobs so far.
func (f *fixture) ran() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	var jobs []string
	for _, j := range f.jobs {
		verb := "install"
		if j.Uninstall {
			verb = "uninstall"
		}
		jobs = append(jobs, strings.TrimSpace(fmt.Sprintf("%s %s/%s %s", verb, j.Namespace, j.Release, j.Source.Version)))
	}
	return strings.Join(jobs, ", ")
}

func (f *fixture) hasRun(want string) {
	f.t.Helper()
	if got := f.ran(); got != want {
		f.t.Errorf("Helm ran %q, want %q", got, want)
	}
}

func TestUninstall(t *testing.T) {
	for _, row := range []struct {
		name, finalizers, rest string
		failure                error
		jobs, left             string
	}{
		{"where the release is, whatever the spec says now", "rove/uninstall", "spec: {targetNamespace: other}, status: {namespace: prod}", nil, "uninstall prod/web", ""},
		{"with a spec that cannot be read", "rove/uninstall", "spec: {timeout: soon}, status: {namespace: prod}", nil, "uninstall prod/web", ""},
		{"the chart stays while that fails", "rove/uninstall", "status: {namespace: prod}", errors.New("no"), "uninstall prod/web", `["rove/uninstall"]`},
		{"others' finalizers stay", "other/one, rove/uninstall", "status: {namespace: prod}", nil, "uninstall prod/web", `["other/one"]`},
		{"nothing was installed", "rove/uninstall", "spec: {targetNamespace: prod}", nil, "", ""},
		{"rove has let go of it", "other/one", "status: {namespace: prod}", nil, "", `["other/one"]`},
	} {
		t.Run(row.name, func(t *testing.T) {
			f := newFixture(t, fmt.Sprintf("{kind: HelmChart, metadata: {name: web, namespace: apps, finalizers: [%s]}, %s}", row.finalizers, row.rest))
			f.failure = row.failure
			f.delete()
			if err := f.step(); !errors.Is(err, row.failure) {
				t.Errorf("got %v", err)
			}
			f.hasRun(row.jobs)
			if got := f.api.Field(web, "metadata", "finalizers"); got != row.left {
				t.Errorf("its finalizers are %s, want %s", got, row.left)
			}
		})
	}
}

func TestReleaseUninstallsNothing(t *testing.T) {
	f := newFixture(t, chartWith(fromRepo))
	f.must(f.step())
	f.must(Release(t.Context(), f.Client))
	f.delete()
	f.must(f.step())
	f.hasRun("install apps/web")
	if f.api.Get(web) != nil {
		t.Error("the chart cannot be deleted")
	}
}

func TestPlaceOfTheReleaseIsKnownBeforeHelmRuns(t *testing.T) {
	f := newFixture(t, chartWith(fromRepo+", targetNamespace: prod"))
	var known string
	f.Helm = func(context.Context, Job) error {
		known = f.api.Field(web, "metadata", "finalizers") + f.api.Field(web, "status")
		return nil
	}
	f.must(f.step())
	if known != `["rove/uninstall"]{"namespace":"prod"}` {
		t.Errorf("got %s", known)
	}
}

func TestReleaseCannotMove(t *testing.T) {
	f := newFixture(t, chartWith(fromRepo))
	f.must(f.step())
	f.edit("targetNamespace", "prod")
	if err := f.step(); err == nil || !strings.Contains(err.Error(), "in the namespace apps, and cannot move") {
		t.Errorf("got %v", err)
	}
	f.edit("targetNamespace", "")
	f.must(f.step())
	f.hasRun("install apps/web")
}

func TestFailurePolicy(t *testing.T) {
	for policy, want := range map[string]string{
		"reinstall": "install apps/web, install apps/web, install apps/web 2",
		"abort":     "install apps/web, install apps/web 2",
	} {
		f := newFixture(t, chartWith(fromRepo+", failurePolicy: "+policy))
		f.failure = errors.New("a hook failed")
		for range 2 {
			if err := f.step(); fmt.Sprint(err) != "a hook failed" {
				t.Errorf("%s: got %v", policy, err)
			}
		}
		f.failure = nil
		f.edit("version", "2")
		f.must(f.step())
		f.must(f.step())
		f.hasRun(want)
	}
}

func TestJobGathersItsParts(t *testing.T) {
	f := newFixture(t,
		chartWith(fromRepo+`, valuesContent: "a: 1", values: {b: 2}, valuesSecrets: [{name: values, keys: [c]}], set: {d: 4}, timeout: 90s,
			authSecret: {name: login}, repoCA: first, repoCAConfigMap: {name: ca}, createNamespace: true`),
		"{kind: HelmChartConfig, metadata: {name: web, namespace: apps}, spec: {valuesContent: 'a: 5'}}",
		"{kind: Secret, metadata: {name: values, namespace: apps}, data: {c: YzogMw==}}",
		"{kind: Secret, metadata: {name: login, namespace: apps}, data: {username: bWU=, password: cHc=}}",
		"{kind: ConfigMap, metadata: {name: ca, namespace: apps}, data: {ca.crt: second}}")
	f.must(f.reconcile(t.Context(), inputs{namespace: "apps", name: "web", config: f.api.Get("helmchartconfigs/apps/web")}))
	want := []Job{{
		Release: "web", Namespace: "apps", CreateNamespace: true, Timeout: 90 * time.Second,
		Values: []string{"a: 1", `{"b":2}`, "c: 3", "a: 5", ""}, Set: []Assignment{{Text: "d=4"}},
		Source: Source{Chart: "nginx", Repo: "https://charts.example", CA: "first\nsecond", Username: "me", Password: "pw"},
	}}
	if !reflect.DeepEqual(f.jobs, want) {
		t.Errorf("got %+v", f.jobs)
	}
}

func TestAConfigHasTheLastWordOnHowToApply(t *testing.T) {
	for _, row := range []struct{ chart, config, want string }{
		{"", "", "new true, after client-side false, force false"},
		{"serverSide: auto", "", "new true, after client-side false, force false"},
		{"serverSide: 'true', forceConflicts: true", "", "new true, after client-side true, force true"},
		{"serverSide: 'true', forceConflicts: true", "serverSide: 'false', forceConflicts: false", "new false, after client-side false, force false"},
		{"serverSide: 'false'", "forceConflicts: true", "new false, after client-side false, force true"},
	} {
		f := newFixture(t, chartWith(fromRepo+", "+row.chart), "{kind: HelmChartConfig, metadata: {name: web, namespace: apps}, spec: {"+row.config+"}}")
		f.must(f.reconcile(t.Context(), inputs{namespace: "apps", name: "web", config: f.api.Get("helmchartconfigs/apps/web")}))
		j := f.jobs[0]
		if got := fmt.Sprintf("new %t, after client-side %t, force %t", j.ServerSide.Applies(true), j.ServerSide.Applies(false), j.ForceConflicts); got != row.want {
			t.Errorf("%+v: got %s", row, got)
		}
	}
}

func TestTheRemedyOfAFailedApplyRunsTheChartAgain(t *testing.T) {
	f := newFixture(t, chartWith(fromRepo+", failurePolicy: abort"))
	f.failure = errors.New(`.env: duplicate entries for key [name="A"]`)
	if err := f.step(); !strings.Contains(fmt.Sprint(err), `set serverSide: "false"`) || Deployed(f.api.Get(web)) {
		t.Errorf("got %v", err)
	}
	f.failure = nil
	f.edit("serverSide", "false")
	f.must(f.step())
	if !Deployed(f.api.Get(web)) {
		t.Errorf("its status is %s", f.api.Field(web, "status"))
	}
}

func TestDigestsOfEarlierVersionsHold(t *testing.T) {
	want := fmt.Sprintf("%x", sha256.Sum256([]byte(`["apps",null,"nginx","","",null,null]`)))
	if got := (Job{Namespace: "apps", Source: Source{Chart: "nginx"}, Driver: "secret"}).digest(); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAReleaseIsUninstalledFromItsDriver(t *testing.T) {
	f := newFixture(t, chartWith(fromRepo+", driver: configmap"))
	f.must(f.step())
	f.delete()
	f.must(f.step())
	if len(f.jobs) != 2 || f.jobs[0].Driver != "configmap" || f.jobs[1].Driver != "configmap" {
		t.Errorf("got %+v", f.jobs)
	}
}

func TestASecretWhoseUpdatesAreIgnoredIsOptional(t *testing.T) {
	f := newFixture(t, chartWith(fromRepo+", valuesSecrets: [{name: values, keys: [c], ignoreUpdates: true}]"))
	f.must(f.step())
	f.api.Put("{kind: Secret, metadata: {name: values, namespace: apps}, data: {c: YzogMw==}}")
	f.must(f.step())
	f.edit("version", "2")
	f.must(f.step())
	f.hasRun("install apps/web, install apps/web 2")
	if got := strings.Join(f.jobs[1].Values, ""); got != "c: 3" {
		t.Errorf("the upgrade has the values %q", got)
	}
}

func TestAnUpgradeOfRoveRunsNoChartWithSuchASecret(t *testing.T) {
	f := newFixture(t, "{kind: Secret, metadata: {name: values, namespace: apps}, data: {c: YzogMw==}}")
	earlier := sha256.Sum256([]byte(`["apps",null,"nginx","https://charts.example","",["","","c: 3","",""],null]`))
	f.api.Put(fmt.Sprintf(`{kind: HelmChart, metadata: {name: web, namespace: apps}, spec: {%s, valuesSecrets: [{name: values, keys: [c], ignoreUpdates: true}]},
		status: {digest: "%x", namespace: apps, conditions: [{type: Failed, status: "False"}]}}`, fromRepo, earlier))
	f.must(f.step())
	f.edit("version", "2")
	f.must(f.step())
	f.hasRun("install apps/web 2")
}

func TestStaticChart(t *testing.T) {
	f := newFixture(t, chartWith("chart: 'https://%{KUBERNETES_API}%/static/web.tgz'"))
	f.must(os.WriteFile(filepath.Join(f.Static, "web.tgz"), []byte("the chart"), 0o600))
	f.must(f.step())
	if got := string(f.jobs[0].Source.Archive); got != "the chart" {
		t.Errorf("got %q", got)
	}
}

func TestFaultyChartsAreNotRun(t *testing.T) {
	for spec, want := range map[string]string{
		"chart: nginx": "give chartContent",
		"chart: /charts/web, repo: 'https://charts.example'":     "give chartContent",
		"chart: ../web, repo: 'https://charts.example'":          "give chartContent",
		"chart: 'https://%{KUBERNETES_API}%/static/../web.tgz'":  "invalid argument",
		"chart: 'https://%{KUBERNETES_API}%/static/missing.tgz'": "no such file",
		fromRepo + ", authSecret: {name: missing}":               "not found",
		fromRepo + ", authSecret: {name: empty}":                 "the Secret empty has no key username",
		fromRepo + ", repoCAConfigMap: {name: missing}":          "not found",
		fromRepo + ", timeout: soon":                             "invalid duration",
	} {
		f := newFixture(t, chartWith(spec), "{kind: Secret, metadata: {name: empty, namespace: apps}}")
		if err := f.step(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", spec, err, want)
		}
		if got := f.api.Field(web, "status", "conditions"); !strings.Contains(got, want) {
			t.Errorf("%s: its status says %s", spec, got)
		}
		f.hasRun("")
	}
}

func TestRunFollowsAChartsLife(t *testing.T) {
	f := newFixture(t, "{kind: HelmChartConfig, metadata: {name: web, namespace: apps}}")
	kubetest.Go(t, func() { f.Run(t.Context()) })
	kubetest.Await(t, "word of the config that has no chart", func() bool { return len(f.Conditions.List()) == 1 })

	f.api.Put(chartWith(fromRepo + ", version: '1'"))
	kubetest.Await(t, "the release", func() bool {
		return strings.Contains(f.api.Field(web, "status"), "Deployed") && len(f.Conditions.List()) == 0
	})
	f.edit("version", "2")
	kubetest.Await(t, "the upgrade", func() bool { return f.ran() == "install apps/web 1, install apps/web 2" })
	f.delete()
	kubetest.Await(t, "the chart to go", func() bool { return f.api.Get(web) == nil })
	f.hasRun("install apps/web 1, install apps/web 2, uninstall apps/web")
}
