// Package manifests applies Kubernetes objects from YAML: the user's in server/manifests, and rove's own.
package manifests

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"

	"rove/internal/kube"
)

// patience is for one object, which webhooks may have to see.
const patience = 30 * time.Second

// ownManager manages the fields of rove's own objects.
const ownManager = "rove"

// Objects are of any kind.
type Objects []*unstructured.Unstructured

// Parse reads YAML documents or JSON, and opens Lists.
func Parse(text string) (objects Objects, err error) {
	decoder := yaml.NewYAMLOrJSONDecoder(strings.NewReader(text), 4096)
	for number := 1; ; number++ {
		var raw runtime.RawExtension
		if err := decoder.Decode(&raw); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("document %d: %w", number, err)
		}
		if len(raw.Raw) == 0 {
			continue
		}
		// The decoder's error would quote the document, which may be a Secret.
		decoded, _, err := unstructured.UnstructuredJSONScheme.Decode(raw.Raw, nil, nil)
		if err != nil {
			return nil, fmt.Errorf("document %d is not an object with an apiVersion and a kind", number)
		}
		if list, ok := decoded.(*unstructured.UnstructuredList); ok {
			for i := range list.Items {
				objects = append(objects, &list.Items[i])
			}
		} else {
			objects = append(objects, decoded.(*unstructured.Unstructured))
		}
	}
}

type action func(context.Context, dynamic.ResourceInterface, *unstructured.Unstructured) error

// each goes on after a failure: what one object lacks may be a later one.
func (all Objects) each(ctx context.Context, client kube.Client, act action) error {
	var errs []error
	for _, object := range all {
		ctx, cancel := context.WithTimeout(ctx, patience)
		object = object.DeepCopy()
		resource, err := locate(ctx, client, object)
		if err == nil {
			err = act(ctx, resource, object)
		}
		cancel()
		if err != nil {
			errs = append(errs, fmt.Errorf("%s %s: %w", object.GetKind(), object.GetName(), err))
		}
	}
	return errors.Join(errs...)
}

// locate finds an object's resource, and gives the object the namespace that goes with that.
func locate(ctx context.Context, client kube.Client, object *unstructured.Unstructured) (dynamic.ResourceInterface, error) {
	version := object.GroupVersionKind().GroupVersion()
	root := "/apis"
	if version.Group == "" {
		root = "/api"
	}
	var served meta.APIResourceList
	if err := client.Discovery().RESTClient().Get().AbsPath(root, version.String()).Do(ctx).Into(&served); kube.IgnoreAbsent(err) != nil {
		return nil, err
	}
	for _, r := range served.APIResources {
		if r.Kind != object.GetKind() || strings.Contains(r.Name, "/") {
			continue
		}
		if r.Namespaced {
			object.SetNamespace(cmp.Or(object.GetNamespace(), meta.NamespaceDefault))
		} else {
			object.SetNamespace("")
		}
		return client.Dynamic.Resource(version.WithResource(r.Name)).Namespace(object.GetNamespace()), nil
	}
	return nil, fmt.Errorf("the cluster has no such kind in %s yet", version)
}

// Apply applies a user's objects on the server side. The file is the last word on the fields that it has.
func (all Objects) Apply(ctx context.Context, client kube.Client) error {
	return all.each(ctx, client, func(ctx context.Context, r dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		_, err := r.Apply(ctx, object.GetName(), object, meta.ApplyOptions{FieldManager: "rove-manifests", Force: true})
		return err
	})
}

// Offer applies rove's own objects. One that someone else made, or has changed, is left as it is.
func (all Objects) Offer(ctx context.Context, client kube.Client) error {
	return all.each(ctx, client, func(ctx context.Context, r dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		if present, err := r.Get(ctx, object.GetName(), meta.GetOptions{}); !apierrors.IsNotFound(err) && (err != nil || !kube.IsOwn(present)) {
			return err
		}
		if err := unstructured.SetNestedField(object.Object, "true", "metadata", "labels", kube.OwnLabel); err != nil {
			return err
		}
		if _, err := r.Apply(ctx, object.GetName(), object, meta.ApplyOptions{FieldManager: ownManager}); !apierrors.IsConflict(err) {
			return err
		}
		return nil
	})
}

// Withdraw deletes what Offer made, unless a release has adopted it.
func (all Objects) Withdraw(ctx context.Context, client kube.Client) error {
	return all.each(ctx, client, func(ctx context.Context, r dynamic.ResourceInterface, object *unstructured.Unstructured) error {
		present, err := r.Get(ctx, object.GetName(), meta.GetOptions{})
		if err == nil && (kube.IsOwn(present) || unclaimed(present)) {
			err = r.Delete(ctx, object.GetName(), *meta.NewPreconditionDeleteOptions(string(present.GetUID())))
		}
		return kube.IgnoreAbsent(err)
	})
}
