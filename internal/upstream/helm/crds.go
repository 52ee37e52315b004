package helm

import (
	"helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// crdKeeper is a client that creates only the CRDs that are missing.
type crdKeeper struct{ *kube.Client }

// Create implements kube.Interface.
func (c crdKeeper) Create(resources kube.ResourceList, options ...kube.ClientCreateOption) (*kube.Result, error) {
	var wanted kube.ResourceList
	for _, r := range resources {
		if r.Mapping.GroupVersionKind.Kind == "CustomResourceDefinition" {
			err := r.Get()
			if err == nil {
				continue
			}
			if !apierrors.IsNotFound(err) {
				return nil, err
			}
		}
		wanted = append(wanted, r)
	}
	if len(wanted) == 0 {
		return &kube.Result{}, nil
	}
	return c.Client.Create(wanted, options...)
}
