package kubernetes

import (
	"context"

	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"

	"rove/internal/kube/apihooks"
)

// nodeAnnotations applies apihooks.CheckNodeAnnotations to updates of Nodes, and of their status.
type nodeAnnotations struct{}

var _ admission.ValidationInterface = nodeAnnotations{}

func (nodeAnnotations) Handles(operation admission.Operation) bool {
	return operation == admission.Update
}

func (nodeAnnotations) Validate(_ context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	if a.GetResource().GroupResource() != (schema.GroupResource{Resource: "nodes"}) || a.GetUserInfo() == nil {
		return nil
	}
	before, hadOne := a.GetOldObject().(meta.Object)
	after, hasOne := a.GetObject().(meta.Object)
	if !hadOne || !hasOne {
		return nil
	}
	if err := apihooks.CheckNodeAnnotations(a.GetUserInfo().GetGroups(), before.GetAnnotations(), after.GetAnnotations()); err != nil {
		return admission.NewForbidden(a, err)
	}
	return nil
}
