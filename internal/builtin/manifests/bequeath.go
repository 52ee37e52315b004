package manifests

import (
	"context"
	"slices"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"

	"rove/internal/kube"
)

// The label by which Helm knows its objects, and its value.
const (
	ManagedBy = "app.kubernetes.io/managed-by"
	Helm      = "Helm"
)

const (
	helmManager      = "helm"
	releaseName      = "meta.helm.sh/release-name"
	releaseNamespace = "meta.helm.sh/release-namespace"
	// chartLabel is on every object that a conventional chart has applied.
	chartLabel = "helm.sh/chart"
)

// Bequeath lets a Helm release adopt what Offer made. Helm becomes the manager of rove's fields, so it removes those
// that the chart lacks.
func (all Objects) Bequeath(ctx context.Context, client kube.Client, release, namespace string) error {
	return all.each(ctx, client, func(ctx context.Context, r dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		present, err := r.Get(ctx, object.GetName(), meta.GetOptions{})
		if err != nil || !kube.IsOwn(present) {
			return kube.IgnoreAbsent(err)
		}
		present.SetLabels(labels.Merge(present.GetLabels(), labels.Set{ManagedBy: Helm}))
		present.SetAnnotations(labels.Merge(present.GetAnnotations(), labels.Set{releaseName: release, releaseNamespace: namespace}))
		managers := present.GetManagedFields()
		for i, m := range managers {
			if m.Manager == ownManager && m.Operation == meta.ManagedFieldsOperationApply {
				managers[i].Manager = helmManager
			}
		}
		present.SetManagedFields(managers)
		_, err = r.Update(ctx, present, meta.UpdateOptions{})
		return err
	})
}

// unclaimed reports whether an object was bequeathed, and neither the release nor anyone else has applied it since.
func unclaimed(object meta.Object) bool {
	if object.GetAnnotations()[releaseName] == "" || object.GetLabels()[chartLabel] != "" {
		return false
	}
	others := slices.DeleteFunc(slices.Clone(object.GetManagedFields()), func(m meta.ManagedFieldsEntry) bool { return m.Manager == helmManager })
	return kube.IsOwn(&meta.ObjectMeta{Labels: object.GetLabels(), ManagedFields: others})
}
