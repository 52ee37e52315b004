package kubernetes

import (
	"context"
	"errors"

	"k8s.io/apiserver/pkg/admission"
	api "k8s.io/kubernetes/pkg/apis/core"

	"rove/internal/kube/apihooks"
)

// nodeChecks applies apihooks' checks to updates of Nodes, and of their status.
type nodeChecks struct{}

var _ admission.ValidationInterface = nodeChecks{}

func (nodeChecks) Handles(operation admission.Operation) bool {
	return operation == admission.Update
}

func (nodeChecks) Validate(_ context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	before, wasNode := a.GetOldObject().(*api.Node)
	after, isNode := a.GetObject().(*api.Node)
	if !wasNode || !isNode || a.GetUserInfo() == nil {
		return nil
	}
	groups := a.GetUserInfo().GetGroups()
	err := errors.Join(
		apihooks.CheckNodeAnnotations(groups, before.Annotations, after.Annotations),
		apihooks.CheckReadiness(groups, readinessOf(before), readinessOf(after)),
	)
	if err != nil {
		return admission.NewForbidden(a, err)
	}
	return nil
}

func readinessOf(node *api.Node) apihooks.Readiness {
	readiness := apihooks.Readiness{BootID: node.Status.NodeInfo.BootID}
	for _, c := range node.Status.Conditions {
		if c.Type == api.NodeReady {
			readiness.Ready, readiness.Message = c.Status == api.ConditionTrue, c.Message
		}
	}
	return readiness
}
