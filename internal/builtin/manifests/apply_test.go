package manifests

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	networking "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"rove/internal/kube/kubetest"
)

func configMap(name string) string {
	return "{apiVersion: v1, kind: ConfigMap, metadata: {name: " + name + "}, data: {from: file}}"
}

func parse(t *testing.T, documents ...string) Objects {
	t.Helper()
	objects, err := Parse("---\n" + strings.Join(documents, "\n---\n"))
	if err != nil {
		t.Fatal(err)
	}
	return objects
}

func present(metadata string) string {
	return "{kind: ConfigMap, metadata: {name: a, namespace: default, " + metadata + "}}"
}

const ownLabel = "labels: {rove/builtin: 'true'}"

func TestOnlyRovesOwnIsOfferedAndWithdrawn(t *testing.T) {
	for metadata, isOwn := range map[string]bool{
		ownLabel: true,
		ownLabel + ", managedFields: [{manager: rove, operation: Apply}]":                       true,
		ownLabel + ", managedFields: [{manager: kubectl-edit, operation: Update}]":              true,
		ownLabel + ", managedFields: [{manager: other, operation: Apply, subresource: status}]": true,
		"labels: {}": false,
		ownLabel + ", managedFields: [{manager: rove-manifests, operation: Apply}]":             false,
		ownLabel + ", managedFields: [{manager: kubectl-client-side-apply, operation: Update}]": false,
	} {
		objects := parse(t, configMap("a"))
		api := kubetest.New(t, present(metadata))
		if err := objects.Withdraw(t.Context(), api.Client); err != nil || (api.Get("configmaps/default/a") == nil) != isOwn {
			t.Errorf("%s: Withdraw wrote %v: %v", metadata, api.Writes(), err)
		}
		api.Put(present(metadata))
		if err := objects.Offer(t.Context(), api.Client); err != nil || (api.Field("configmaps/default/a", "data") != "") != isOwn {
			t.Errorf("%s: Offer wrote %v: %v", metadata, api.Writes(), err)
		}
	}
}

func TestWhatWasBequeathedIsWithdrawnUnlessSomeoneHasAppliedIt(t *testing.T) {
	const bequeathed = "annotations: {meta.helm.sh/release-name: a}, managedFields: [{manager: helm, operation: Apply}"
	for metadata, deleted := range map[string]bool{
		ownLabel + ", " + bequeathed + "]":                                                          true,
		ownLabel + ", " + bequeathed + ", {manager: kubectl-edit, operation: Update}]":              true,
		ownLabel + ", " + bequeathed + ", {manager: rove-manifests, operation: Apply}]":             false,
		ownLabel + ", " + bequeathed + ", {manager: kubectl-client-side-apply, operation: Update}]": false,
		"labels: {rove/builtin: 'true', helm.sh/chart: a-1}, " + bequeathed + "]":                   false,
		bequeathed + "]": false,
	} {
		api := kubetest.New(t, present(metadata))
		if err := parse(t, configMap("a")).Withdraw(t.Context(), api.Client); err != nil || (api.Get("configmaps/default/a") == nil) != deleted {
			t.Errorf("%s: Withdraw wrote %v: %v", metadata, api.Writes(), err)
		}
	}
}

func TestWhatWasOfferedIsWithdrawn(t *testing.T) {
	objects := parse(t, configMap("a"))
	api := kubetest.New(t)
	err := errors.Join(objects.Offer(t.Context(), api.Client), objects.Withdraw(t.Context(), api.Client), objects.Withdraw(t.Context(), api.Client))
	if got := fmt.Sprint(api.Writes()); err != nil || got != "[PATCH configmaps/default/a DELETE configmaps/default/a]" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestWithdrawSparesAnObjectThatWasReplacedMeanwhile(t *testing.T) {
	api := kubetest.New(t, present(ownLabel))
	api.Intercept(func(request string) error {
		if strings.HasPrefix(request, "DELETE") {
			api.Put(present("uid: the-users"))
		}
		return nil
	})
	err := parse(t, configMap("a")).Withdraw(t.Context(), api.Client)
	if api.Get("configmaps/default/a") == nil {
		t.Errorf("it was deleted: %v", err)
	}
}

func TestNothingIsWrittenOverWhatCannotBeRead(t *testing.T) {
	objects := parse(t, configMap("a"))
	api := kubetest.New(t, present(ownLabel))
	api.Intercept(func(string) error { return errors.New("down") })
	if objects.Offer(t.Context(), api.Client) == nil || objects.Withdraw(t.Context(), api.Client) == nil {
		t.Error("a failure was not reported")
	}
	if writes := api.Writes(); writes != nil {
		t.Errorf("it wrote %v", writes)
	}
}

func TestOfferYieldsToAnEditedField(t *testing.T) {
	api := kubetest.New(t, present(ownLabel))
	api.Intercept(func(request string) error {
		if strings.HasPrefix(request, "PATCH") {
			return apierrors.NewConflict(schema.GroupResource{}, "a", errors.New("kubectl-edit owns it"))
		}
		return nil
	})
	if err := parse(t, configMap("a")).Offer(t.Context(), api.Client); err != nil {
		t.Error(err)
	}
}

func TestApplyGoesOnAfterAFailure(t *testing.T) {
	api := kubetest.New(t)
	err := parse(t,
		"{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}",
		configMap("a"),
		"{apiVersion: v1, kind: Secret, metadata: {name: b, namespace: apps}}",
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: c, namespace: apps}}",
	).Apply(t.Context(), api.Client)
	if fmt.Sprint(err) != "Widget w: the cluster has no such kind in example.com/v1 yet" {
		t.Errorf("got %v", err)
	}
	if got := fmt.Sprint(api.Writes()); got != "[PATCH configmaps/default/a PATCH secrets/apps/b PATCH clusterroles/c]" {
		t.Errorf("got %s", got)
	}
}

func TestFolder(t *testing.T) {
	api := kubetest.New(t)
	target := t.TempDir()
	folder := Folder{Path: filepath.Join(t.TempDir(), "link"), Client: api.Client}
	write := func(name, text string) {
		t.Helper()
		path := filepath.Join(target, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	scan := func(want string) {
		t.Helper()
		failures := folder.Scan(t.Context())
		if got := fmt.Sprint(api.Writes(), slices.Sorted(maps.Keys(failures))); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	scan("[] []")
	if err := os.Symlink(target, folder.Path); err != nil {
		t.Fatal(err)
	}
	write("a.yaml", configMap("a"))
	write("sub/b.YML", "---\n"+configMap("b"))
	write("sub/broken.json", "{")
	for _, name := range []string{".hidden.yaml", ".git/c.yaml", "notes.txt", "skipped.yaml", "skipped.yaml.skip"} {
		write(name, configMap("unwanted"))
	}
	scan("[PATCH configmaps/default/a PATCH configmaps/default/b] [sub/broken.json]")
	scan("[] [sub/broken.json]")

	write("sub/broken.json", `{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "mended"}}`)
	if err := os.Remove(filepath.Join(target, "a.yaml")); err != nil {
		t.Fatal(err)
	}
	scan("[PATCH secrets/default/mended] []") // and what a.yaml made stays
}

func TestForTraefik(t *testing.T) {
	for _, row := range []struct {
		annotation string
		class      *string
		want       bool
	}{{"", nil, true}, {"traefik", nil, true}, {"nginx", nil, false}, {"nginx", new("traefik"), true}, {"traefik", new("nginx"), false}} {
		ingress := &networking.Ingress{Spec: networking.IngressSpec{IngressClassName: row.class}}
		ingress.Annotations = map[string]string{"kubernetes.io/ingress.class": row.annotation}
		if ForTraefik(ingress) != row.want {
			t.Errorf("%+v", row)
		}
	}
}
