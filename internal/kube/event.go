package kube

import (
	"cmp"
	"context"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes"
)

// Event is news of an object.
type Event struct {
	Kind    schema.GroupVersionKind
	Of      meta.Object
	Warning bool
	Reason  string
	Message string
}

// CoreKind names a kind of the core group.
func CoreKind(kind string) schema.GroupVersionKind { return core.SchemeGroupVersion.WithKind(kind) }

// Record creates the Event.
func (e Event) Record(ctx context.Context, client kubernetes.Interface) error {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	now := meta.Now()
	severity := core.EventTypeNormal
	if e.Warning {
		severity = core.EventTypeWarning
	}
	_, err := client.CoreV1().Events(cmp.Or(e.Of.GetNamespace(), meta.NamespaceDefault)).Create(ctx, &core.Event{
		ObjectMeta: meta.ObjectMeta{GenerateName: e.Of.GetName() + "."},
		InvolvedObject: core.ObjectReference{
			APIVersion: e.Kind.GroupVersion().String(), Kind: e.Kind.Kind, Namespace: e.Of.GetNamespace(), Name: e.Of.GetName(), UID: e.Of.GetUID(),
		},
		Type: severity, Reason: e.Reason, Message: e.Message, Source: core.EventSource{Component: "rove"},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}, meta.CreateOptions{})
	return err
}
